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
    colour_jitter: 0.12
    overcast: 0.3
    gt_size: 64
    batch_size_per_gpu: 16
    num_worker_per_gpu: 0            # with a GPU, raise it to 4

network_g: {type: CompactNet}        # or {type: DehazeFormer, variant: t}, {type: MSBDN, width: 8}

train:
  total_iter: 3240                   # as many steps as wresvlm_small.yml takes in all
  ema_decay: 0.99
  optim_g: {type: Muon, lr: 2.5e-3, weight_decay: 0.05}
  scheduler: {type: LinearDecayLR, hold: 0.5}
  warmup_iter: 30
  clip_grad_norm: 1
  pixel_opt: {type: RMSELoss}        # with L1Loss and AdamW, a run this short learns haze but no rain or snow

logger: {print_freq: 40, save_checkpoint_freq: 500}
