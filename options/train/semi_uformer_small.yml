# Semi-UFormer for a laptop and your own photos: both stages, on a small network.
#   python train.py -opt options/train/semi_uformer_small.yml --force_yml data_root=PHOTOS
base: supervised_haze_small.yml  # the synthetic pairs, the network and its optimiser
name: semi_uformer_small
model_type: SemiUFormerModel

datasets:
  unlabeled: {type: SingleImageDataset, dataroot_lq: real/train/haze, zoom_out: 1}  # whole scenes, as in the pairs

network_g: {uncertainty: true}
network_d: {width: 8}

train:
  total_iter: 4200
  student_share: 0.1
  student_lr_scale: 0.1  # stage 2 only fine-tunes: its frozen uncertainty block must still fit the features
  dark_channel_window: 15  # the default 35 is half of this crop
  # A teacher this small leaves haze behind. At the paper's weight of 2, Eq. 8 teaches the student to leave it too.
  # Less contrast is less variation, so the TV loss would put haze back as fast as the dark channel takes it away.
  loss_weights: {identity: 0.05, total_variation: 0, dark_channel: 0.005}
  transfer: {weight: 0.3, share: 1}  # not in the paper, whose stage 2 has nothing that the teacher does not know
