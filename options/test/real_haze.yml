# The metrics of Semi-UFormer's Table 2. The paper does not name its 50 photos, so these are 50 of RTTS.
name: real_haze
data_root: datasets

datasets:
  test:
    name: RTTS
    type: SingleImageDataset
    dataroot_lq: RTTS/JPEGImages
    limit: 50

path:
  pretrain_network_g: experiments/semi_uformer/models/net_g_latest.pth

val:
  save_uncertainty: false          # true saves a SemiUFormer's heat map beside each result
  metrics:
    sseq: {type: calculate_sseq}   # downloads its authors' model; or give `model: path/to/model.mat`
    sigma: {type: calculate_sigma}
    hcc: {type: calculate_hcc}
