# The paper's recipe with our savings. They were chosen on a reduced MSBDN (docs/speed.md), and have trained none of this size.
base: wresvlm_msbdn.yml
name: wresvlm_msbdn_fast

train:
  total_iter: 26000
  rounds: 1
  supervised_share: 0.5
  optim_g: {type: Muon, lr: 5e-3}
  warmup_iter: 1000
  scheduler: {type: LinearDecayLR, hold: 0.3}
  encoders_every: 8
  transfer: {weight: 1}              # the real weather on clear photos

guidance:
  views_per_photo: 2
  experts: {llava_next: ~, internvl: ~}
  guard: true                        # an output of the teacher that has lost the scene is not rated
  rate_every: 5000                   # the teacher and the rater leave the step, and run in batches that the ranks share
  renewal: {share: 0.1}
