# Semi-UFormer for a laptop and your own photos: both stages, every loss, a small network.
#   python train.py -opt options/train/semi_uformer_small.yml --force_yml data_root=PHOTOS
name: semi_uformer_small
model_type: SemiUFormerModel
manual_seed: 0
data_root: datasets

datasets:
  train:
    type: SyntheticWeatherDataset
    dataroot_gt: clear/train
    synthesiser: {haze: 1, rain: 0, snow: 0, clear: 0}
    zoom_out: 1  # the network judges haze by whole-image statistics, so its crops should show whole scenes
    gt_size: 64
    batch_size_per_gpu: 8
    num_worker_per_gpu: 0
  unlabeled:
    type: SingleImageDataset
    dataroot_lq: real/train/haze

network_g:
  type: SemiUFormer
  widths: [16, 32, 48]
  depths: [1, 1, 2, 1, 1]
  attending: [0, 1, 2]
network_d: {width: 8}

train:
  total_iter: 4800
  student_share: 0.2
  ema_decay: 0.995
  warmup_iter: 50
  optim_g: {type: Adam, lr: 2e-3, betas: [0.9, 0.99]}
  scheduler: {type: LinearDecayLR, hold: 0.5}
  dark_channel_window: 15

logger: {print_freq: 120, save_checkpoint_freq: 1200}
