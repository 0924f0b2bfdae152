# The supervised baseline at the WResVLM paper's scale: MSBDN on five synthetic sets, with an L1 loss.
# datasets/README.md says where to get each set. `wresvlm check -opt <this file>` tells whether they are in place.
name: supervised_msbdn
model_type: SupervisedModel
manual_seed: 0
data_root: datasets                  # relative data paths start here

datasets:
  # Sets named train or train_<anything> share each batch in proportion to `weight`; the paper gives no mixture,
  # so here haze, rain and snow get a third each. Remove a set with --force_yml datasets:train_spa=~
  train:
    type: PairedImageDataset         # pairs are found by name; the rule is inferred
    dataroot_lq: OTS_BETA/haze
    dataroot_gt: OTS_BETA/clear
    weight: 3
    gt_size: 256
    batch_size_per_gpu: 4            # 8 on the paper's two GPUs
    num_worker_per_gpu: 6
  train_outdoor_rain: {type: PairedImageDataset, dataroot_lq: Outdoor-Rain/train/in, dataroot_gt: Outdoor-Rain/train/gt}
  train_raindrop: {type: PairedImageDataset, dataroot_lq: RainDrop/train/data, dataroot_gt: RainDrop/train/gt}
  train_spa: {type: PairedImageDataset, dataroot_lq: SPA/real_world, dataroot_gt: SPA/real_world_gt}
  train_snow: {type: PairedImageDataset, dataroot_lq: Snow100K/all/synthetic, dataroot_gt: Snow100K/all/gt, weight: 3}

  # Test sets. Training images that show one of their scenes are left out, and counted in the log.
  # If you also report on SOTS, HSTS or Outdoor-Rain's Test1, keep those three; else remove them.
  exclude_rtts: {type: SingleImageDataset, dataroot_lq: RTTS/JPEGImages}
  exclude_rain: {type: SingleImageDataset, dataroot_lq: RealRain_2320}
  exclude_snow: {type: SingleImageDataset, dataroot_lq: Snow100K/realistic}
  exclude_sots: {type: SingleImageDataset, dataroot_lq: SOTS/outdoor/gt}
  exclude_hsts: {type: SingleImageDataset, dataroot_lq: HSTS/synthetic/original}
  exclude_test1: {type: SingleImageDataset, dataroot_lq: Outdoor-Rain/Test1/gt}

network_g: {type: MSBDN}

train:
  total_iter: 200000                 # as many steps as wresvlm_msbdn.yml takes in all
  ema_decay: 0.999
  optim_g: {type: Adam, lr: 1e-4}    # MSBDN's own; the WResVLM paper names no optimiser
  scheduler: {type: CosineAnnealingLR, eta_min: 1e-6}
  clip_grad_norm: 1
  pixel_opt: {type: L1Loss, loss_weight: 1}

logger: {print_freq: 100, save_checkpoint_freq: 5000, keep_checkpoints: 3}
