# Supervised dehazing on a laptop, with synthetic haze on the photos in <data_root>/clear/train.
# It is the baseline of semi_uformer_small.yml.
name: supervised_haze_small
model_type: SupervisedModel
manual_seed: 0
data_root: datasets/photos

datasets:
  train:
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser:
      haze: 0.92
      rain: 0
      snow: 0
      clear: 0.08
      # Mostly grey and even, like the paper's OTS.
      haze_opt: {thickness: [0.2, 1.4], relief: [0.05, 0.5], airlight: [0.8, 1], natural: 0.25}
    colour_jitter: 0.06
    overcast: 0.3  # or every white sky would be taken for a hazed blue one
    zoom_out: 1  # the network judges haze by whole-image statistics, so its crops should show whole scenes
    gt_size: 64
    batch_size_per_gpu: 8
    num_worker_per_gpu: auto

network_g:
  type: SemiUFormer
  widths: [16, 32, 48]
  depths: [1, 1, 2, 1, 1]
  attending: [0, 0, 2]
  uncertainty: false

train:
  total_iter: 4620  # as many steps as semi_uformer_small.yml takes in all
  ema_decay: 0.995
  warmup_iter: 50
  optim_g: {type: Muon, lr: 3e-3}
  scheduler: {type: LinearDecayLR, hold: 0.5}

logger: {print_freq: 120, save_checkpoint_freq: 600}
