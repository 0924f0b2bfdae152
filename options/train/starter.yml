# The model that ships in the package: see docs/model_card.md. It needs only clear photos, in <data_root>/clear/train.
name: starter
model_type: CompactModel
manual_seed: 0
data_root: datasets/photos

datasets:
  # For the part that takes out rain and snow. Haze is in the ground truth too: that is the other part's job.
  train:
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    backdrop: {haze: 0.35, rain: 0, snow: 0, clear: 0.65, haze_opt: {thickness: [0.1, 1.2]}}
    synthesiser:
      haze: 0
      rain: 0.58
      snow: 0.32
      clear: 0.1
      veiled: 0
      rain_opt: {width: [0.6, 4], coverage: [0.08, 1.8], opacity: [0.18, 0.9]}
      snow_opt: {coverage: [0.02, 0.4]}
    zoom_out: 0.2
    colour_jitter: 0.15
    overcast: 0.3
    gt_size: 64
    batch_size_per_gpu: 12
  # For the part that takes out haze: the even, grey haze of benchmarks, and fog that swallows the distance.
  haze_even: &scenes
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser:
      {haze: 0.8, rain: 0, snow: 0, clear: 0.2, haze_opt: {thickness: [0.15, 1.2], relief: [0.05, 0.4], natural: 0}}
    zoom_out: 1
    colour_jitter: 0.12
    overcast: 0.35
    gt_size: 64
    batch_size_per_gpu: 16
  haze_deep:
    <<: *scenes
    synthesiser:
      {haze: 0.9, rain: 0, snow: 0, clear: 0.1, haze_opt: {thickness: [0.4, 2], relief: [0.3, 0.9], natural: 0.85}}
    weight: 0.7
  # The same twelve photos under each weather. Being validation photos, they are left out of training.
  val_haze: &held_out
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    limit: 12
    synthesiser: {rain: 0, snow: 0, clear: 0}
  val_rain:
    <<: *held_out
    synthesiser: {haze: 0, snow: 0, clear: 0, veiled: 0}
  val_snow:
    <<: *held_out
    synthesiser: {haze: 0, rain: 0, clear: 0, veiled: 0}

network_g: {type: CompactNet, width: 32, depth: 1, veil_width: 24}

train:
  total_iter: 16000
  warmup_iter: 50
  ema_decay: 0.998
  clip_grad_norm: 0.5
  optim_g: {type: Muon, lr: 2.5e-3, weight_decay: 0.05}
  scheduler: {type: LinearDecayLR, hold: 0.6}
  pixel_opt: {type: RMSELoss}

val:
  val_freq: 2000
  metrics:
    psnr: {type: calculate_psnr}

logger: {print_freq: 250, save_checkpoint_freq: 500, use_tb_logger: false}
