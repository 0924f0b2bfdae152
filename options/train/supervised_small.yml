# Supervised training on a laptop, with no benchmark: synthetic weather on the photos in <data_root>/clear/train.
# It is the baseline of wresvlm_small.yml.
name: supervised_small
model_type: SupervisedModel
manual_seed: 0
data_root: datasets/photos

datasets:
  train:
    type: SyntheticWeatherDataset    # haze, rain and snow, new at each draw (docs/synthesiser.md)
    dataroot_gt: clear/train
    gt_size: 128
    batch_size_per_gpu: 8
    num_worker_per_gpu: 0            # with a GPU, raise it to 4

network_g: {type: CompactNet}        # or {type: DehazeFormer, variant: t}, {type: MSBDN, width: 8}

train:
  total_iter: 3300                   # as many steps as wresvlm_small.yml takes in all
  ema_decay: 0.99
  optim_g: {type: AdamW, lr: 1.5e-3, betas: [0.9, 0.99]}
  scheduler: {type: CosineAnnealingLR, eta_min: 1e-5}
  warmup_iter: 30
  clip_grad_norm: 1
  pixel_opt: {type: L1Loss, loss_weight: 1}

logger: {print_freq: 50, save_checkpoint_freq: 500}
