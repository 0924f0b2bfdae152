# For scripts/study.py, which makes these photos.
name: hidden_truth

datasets:
  test_1: {name: unlabelled, type: PairedImageDataset, dataroot_lq: real/train, dataroot_gt: truth/train}
  test_2: {name: unlabelled haze, type: PairedImageDataset, dataroot_lq: real/train/haze, dataroot_gt: truth/train}
  test_3: {name: unseen, type: PairedImageDataset, dataroot_lq: real/test, dataroot_gt: truth/test}
  test_4: {name: unseen haze, type: PairedImageDataset, dataroot_lq: real/test/haze, dataroot_gt: truth/test}
