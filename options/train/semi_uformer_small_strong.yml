# Clears more of real haze than semi_uformer_small.yml, and is less faithful on synthetic haze (docs/results.md).
base: semi_uformer_small.yml
name: semi_uformer_small_strong
train:
  # At the paper's 0.01 and 1e-5, the smoothing cancels what little the dark channel dehazes.
  loss_weights: {dark_channel: 0.05, total_variation: 3e-6}
