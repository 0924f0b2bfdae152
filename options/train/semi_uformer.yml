# Semi-UFormer as in the paper, both stages. docs/semi_uformer.md sets each key beside its equation.
#   python train.py -opt options/train/semi_uformer.yml
name: semi_uformer
model_type: SemiUFormerModel
manual_seed: 0
data_root: datasets

datasets:
  train:
    name: OTS
    type: PairedImageDataset
    dataroot_lq: OTS_BETA/haze
    dataroot_gt: OTS_BETA/clear
    limit: 10000  # chosen by limit_seed; test scenes among them are then left out
    limit_seed: 0
    gt_size: 256  # the paper gives no crop size; this is DehazeFormer's
    batch_size_per_gpu: 2
    num_worker_per_gpu: 4
  unlabeled:  # crop and batch size are those of train
    name: URHI
    type: SingleImageDataset
    dataroot_lq: UnannotatedHazyImages
    limit: 2000
    limit_seed: 0
  # Stage 1's identity loss takes the ground truths of train, unless a set named clear gives other photos.

  # OTS holds scenes of both test sets. `--force_yml datasets:exclude_sots=~` trains on them all the same.
  exclude_sots:
    name: SOTS-outdoor
    type: PairedImageDataset
    dataroot_lq: SOTS/outdoor/hazy
    dataroot_gt: SOTS/outdoor/gt
  exclude_hsts:
    name: HSTS
    type: PairedImageDataset
    dataroot_lq: HSTS/synthetic/synthetic
    dataroot_gt: HSTS/synthetic/original

network_g: {type: SemiUFormer, variant: s}
network_d: {width: 64}

train:
  stages: both  # or teacher; or student, with the teacher's weights as path:pretrain_network_g
  total_iter: 500000  # stage 1: 100 epochs of 10,000 pairs at batch 2
  student_share: 0.6  # stage 2: 60 epochs
  leading_updates: 5  # supervised to one unsupervised in stage 1, and the reverse in stage 2
  optim_g: {type: Adam, lr: 1e-4, betas: [0.9, 0.99], eps: 1e-8}
  optim_d: {type: Adam, lr: 1e-4, betas: [0.5, 0.999]}
  scheduler: {type: LinearDecayLR, hold: 0.5}  # in each stage
  uncertainty: true
  uncertainty_floor: 1  # 0 gives Eq. 7 and 8 as printed
  dark_channel_window: 35
  loss_weights:  # lambda 1 to 6
    supervised: 1
    adversarial: 1e-2
    identity: 2
    dark_channel: 1e-2
    total_variation: 1e-5
    kl: 1e-6

logger: {print_freq: 600, save_checkpoint_freq: 10000}
