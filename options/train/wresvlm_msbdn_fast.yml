# The paper's recipe with our savings. They were chosen on small networks (docs/speed.md), and never ran at this size.
base: wresvlm_msbdn.yml
name: wresvlm_msbdn_fast

datasets:                            # weather transfer makes two more pairs, so a step has as many images as the paper's
  train: {batch_size_per_gpu: 2}
  unlabeled_haze: {batch_size_per_gpu: 4}

train:
  total_iter: 40000
  rounds: 1
  supervised_share: 0.3
  optim_g: {type: Muon, lr: 3e-4}
  warmup_iter: 1000
  scheduler: {type: LinearDecayLR, hold: 0.3}
  pixel_opt: {type: RMSELoss}
  weights: {ps: 3}                   # the pseudo-labels are what the student gains from
  encoders_every: 8                  # Eq. 3 to 5 have shown no gain in our small runs; 1 is the paper's
  transfer: {weight: 1, share: 1}    # the real weather on clear photos

guidance:
  views_per_photo: 2
  experts: {llava_next: ~, internvl: ~}
  candidates:
    dark_channel: {weather: ~}       # rain and snow come with a veil too
    clahe: ~
    levels: {type: LocalLevels, weather: haze}
  guard: true                        # an output of the teacher that has lost the scene is not rated
  rate_every: 8000                   # the teacher and the rater leave the step, and run in batches that the ranks share
  renewal: {share: 0.1}
