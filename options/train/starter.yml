# The model that ships in the package: see docs/model_card.md. It needs only clear photos, in <data_root>/clear/train.
name: starter
model_type: CompactModel
manual_seed: 0
data_root: datasets/photos

datasets:
  # For the part that takes out rain and snow. Haze is in the ground truth too: that is the other part's job.
  train: &falling
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    backdrop: {haze: 0.35, rain: 0, snow: 0, clear: 0.65, haze_opt: {thickness: [0.1, 1.4]}}
    synthesiser:
      haze: 0
      rain: 0.5
      snow: 0.35
      clear: 0.15
      veiled: 0
      rain_opt: {width: [0.6, 4], coverage: [0.08, 2.5], opacity: [0.14, 1], angle: [-50, 50], crossing: 10}
      snow_opt: {coverage: [0.015, 0.7], opacity: [0.22, 1]}
      camera_opt: &camera {compressed: 0.6, quality: [55, 98]}
    zoom_out: 0.2
    colour_jitter: 0.15
    overcast: 0.3
    gt_size: 96
    batch_size_per_gpu: 8
  train_coarse:
    <<: *falling
    synthesiser:
      haze: 0
      rain: 0.8
      snow: 0.2
      clear: 0
      veiled: 0
      rain_opt:
        length: [8, 50]
        magnification: [1, 3.5]
        coverage: [0.15, 4]
        opacity: [0.3, 1]
        angle: [-50, 50]
        crossing: 15
      snow_opt: {size: [3, 22], coverage: [0.05, 0.8], opacity: [0.2, 0.9]}
      camera_opt: *camera
    weight: 0.6
    gt_size: ~  # those of `train`
    batch_size_per_gpu: ~
  train_bold:
    <<: *falling
    synthesiser:
      haze: 0
      rain: 1
      snow: 0
      clear: 0
      veiled: 0
      rain_opt: {layers: [1, 5], length: [20, 120], width: [1, 6], coverage: [0.05, 1.2], opacity: [0.5, 1], crossing: 25}
      camera_opt: *camera
    weight: 0.3
    gt_size: ~
    batch_size_per_gpu: ~
  # For the part that takes out haze: the even, grey haze of benchmarks, and fog that swallows the distance.
  haze_even: &scenes
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser:
      haze: 0.85
      rain: 0
      snow: 0
      clear: 0.15
      haze_opt: {thickness: [0.14, 1], relief: [0.08, 0.45], airlight: [0.78, 1], natural: 0}
      # Noise stands in for JPEG, which would treat scattered pixels as neighbours.
      camera_opt: &grain {compressed: 0, noisy: 0.8, noise: [0, 0.018]}
    zoom_out: 1
    point_sampled: true
    collage: 0.6
    colour_jitter: 0.15
    overcast: 0.5
    gt_size: 72
    batch_size_per_gpu: 12
  # Few clear days are free of haze in the distance. Without this set, the network takes that out too.
  haze_distant:
    <<: *scenes
    backdrop:
      rain: 0
      snow: 0
      clear: 0
      haze_opt: {thickness: [0.04, 0.3], relief: [0.5, 1], natural: 1, glow: 0, gloom: 0.25, tint: 0.03}
      camera_opt: {compressed: 0, noisy: 0}
    synthesiser:
      rain: 0
      snow: 0
      clear: 0
      haze_opt: {thickness: [0.25, 1], relief: [0.08, 0.45], airlight: [0.78, 1], natural: 0}
      camera_opt: *grain
    weight: 0.3
  haze_deep:
    <<: *scenes
    synthesiser:
      haze: 0.92
      rain: 0
      snow: 0
      clear: 0.08
      haze_opt: {thickness: [0.7, 2.4], relief: [0.5, 1], airlight: [0.6, 0.95], natural: 1, gloom: 0.25, removable: 1.6}
      camera_opt: *grain
    overcast: 0.7
    weight: 0.25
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

network_g: {type: CompactNet, width: 48, depth: 1, veil_width: 24, point_sampled: true}

train:
  total_iter: 56000
  warmup_iter: 50
  ema_decay: 0.999
  clip_grad_norm: 0.5
  optim_g: {type: Muon, lr: 1.8e-3, weight_decay: 0.08}
  scheduler: {type: LinearDecayLR, hold: 0.2}
  pixel_opt: {type: RMSELoss}

val:
  val_freq: 8000
  metrics:
    psnr: {type: calculate_psnr}

logger: {print_freq: 500, save_checkpoint_freq: 2000, use_tb_logger: false}
