# Supervised training on a laptop, with no benchmark: synthetic weather on the photos in <data_root>/clear/train.
# It is the baseline of wresvlm_small.yml.
name: supervised_small
model_type: SupervisedModel
manual_seed: 0
data_root: datasets/photos

datasets:
  train:
    type: SyntheticWeatherDataset    # weather that is new at each draw (docs/synthesiser.md)
    dataroot_gt: clear/train
    synthesiser: {haze: 0, rain: 0.55, snow: 0.35, clear: 0.1, veiled: 0.15}
    colour_jitter: 0.12
    overcast: 0.3
    gt_size: 64
    batch_size_per_gpu: 16
    num_worker_per_gpu: auto
  train_haze:                        # haze is judged from the whole scene, so it has a set with its own crops
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser:
      haze: 0.92
      rain: 0
      snow: 0
      clear: 0.08
      haze_opt: {thickness: [0.2, 1.4], relief: [0.05, 0.5], airlight: [0.8, 1], natural: 0.25}
    zoom_out: 1
    colour_jitter: 0.06
    overcast: 0.3
    weight: 1.3

network_g: {type: CompactNet, width: 24, veil_width: 24, high_pass: true}   # or {type: DehazeFormer, variant: t}

train:
  total_iter: 4500                   # as many steps as wresvlm_small.yml takes in all
  ema_decay: 0.99
  optim_g: {type: Muon, lr: 2.5e-3, weight_decay: 0.05}
  scheduler: {type: LinearDecayLR, hold: 0.5}
  warmup_iter: 30
  clip_grad_norm: 1
  pixel_opt: {type: RMSELoss}        # with L1Loss and AdamW, a run this short learns haze but no rain or snow

logger: {print_freq: 40, save_checkpoint_freq: 500}
