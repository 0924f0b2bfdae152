# The model that ships in the package: see docs/model_card.md. It needs only clear photos, in <data_root>/clear/train.
name: starter
model_type: SupervisedModel
manual_seed: 0
data_root: datasets/photos

datasets:
  train:
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser: {haze: 0.4, rain: 0.33, snow: 0.18, clear: 0.09, veiled: 0.3}
    zoom_out: 0.7
    colour_jitter: 0.12
    overcast: 0.3
    gt_size: 64
    batch_size_per_gpu: 16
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
  total_iter: 24000
  warmup_iter: 50
  ema_decay: 0.998
  clip_grad_norm: 0.5
  optim_g: {type: Muon, lr: 2.5e-3, weight_decay: 0.05}
  scheduler: {type: LinearDecayLR, hold: 0.5}
  pixel_opt: {type: RMSELoss}

val:
  val_freq: 2000
  metrics:
    psnr: {type: calculate_psnr}

logger: {print_freq: 250, save_checkpoint_freq: 500, use_tb_logger: false}
