# Table 3, V1: mixed blocks, with L1 in place of the uncertainty losses.
base: v2.yml
name: semi_uformer_v1
network_g: {uncertainty: false}
train: {uncertainty: false}
