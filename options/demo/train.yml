# `make demo`: the small recipe, cut down to the few photos that scripts/demo.py lays out.
base: ../train/wresvlm_small.yml
name: demo
data_root: datasets/demo
train: {total_iter: 80, rounds: 1, supervised_share: 10}
guidance:
  audit: {pairs_per_kind: 8}
  prompts: {steps: 15}
logger: {print_freq: 100}
