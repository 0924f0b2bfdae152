# Table 3, V2: mixed blocks and uncertainty, without the KL loss.
base: v3.yml
name: semi_uformer_v2
train: {loss_weights: {kl: 0}}
