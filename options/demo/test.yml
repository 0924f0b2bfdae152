# `make demo`: a photo that took no part in training, under synthetic weather.
name: demo
data_root: datasets/demo
datasets:
  test_haze: {name: synthetic haze, type: PairedImageDataset, dataroot_lq: test/haze, dataroot_gt: test/clear}
  test_rain: {name: synthetic rain, type: PairedImageDataset, dataroot_lq: test/rain, dataroot_gt: test/clear}
  test_snow: {name: synthetic snow, type: PairedImageDataset, dataroot_lq: test/snow, dataroot_gt: test/clear}
path: {pretrain_network_g: experiments/demo/models/net_g_latest.pth}
