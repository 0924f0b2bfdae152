# Semi-UFormer for a laptop and your own photos: both stages, every loss, a small network.
#   python train.py -opt options/train/semi_uformer_small.yml --force_yml data_root=PHOTOS
name: semi_uformer_small
model_type: SemiUFormerModel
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
    num_worker_per_gpu: 0
  unlabeled:
    type: SingleImageDataset
    dataroot_lq: real/train/haze

network_g:
  type: SemiUFormer
  widths: [16, 32, 48]
  depths: [1, 1, 2, 1, 1]
  attending: [0, 0, 2]
network_d: {width: 8}

train:
  total_iter: 4200
  student_share: 0.1
  student_lr_scale: 0.01  # stage 2 only fine-tunes: its frozen uncertainty block must still fit the features
  ema_decay: 0.995
  warmup_iter: 50
  optim_g: {type: Muon, lr: 3e-3}
  scheduler: {type: LinearDecayLR, hold: 0.5}
  dark_channel_window: 15  # the default 35 is half of this crop
  # A teacher this small leaves haze behind. At the paper's weight of 2, Eq. 8 teaches the student to leave it too.
  loss_weights: {identity: 0.05}

logger: {print_freq: 120, save_checkpoint_freq: 600}
