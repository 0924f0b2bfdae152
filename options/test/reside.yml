# Table 1 of Semi-UFormer: SOTS-outdoor and HSTS, against ground truth.
#   python test.py -opt options/test/reside.yml --force_yml path:pretrain_network_g=my_weights.pth
name: reside
data_root: datasets

datasets:
  test_sots:
    name: SOTS-outdoor
    type: PairedImageDataset
    dataroot_lq: SOTS/outdoor/hazy
    dataroot_gt: SOTS/outdoor/gt
  test_hsts:
    name: HSTS
    type: PairedImageDataset
    dataroot_lq: HSTS/synthetic/synthetic
    dataroot_gt: HSTS/synthetic/original

path:
  pretrain_network_g: experiments/semi_uformer/models/net_g_latest.pth

val:
  metrics:
    # The paper states no convention. These are BasicSR's, in RGB.
    psnr: {type: calculate_psnr}
    ssim: {type: calculate_ssim}
    # DehazeFormer's published SSIM is this one, on halved images.
    ssim_reduced: {type: calculate_ssim, reduced: true}
