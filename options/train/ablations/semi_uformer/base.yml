# Table 3, Base: DehazeFormer-s, with L1 in place of the uncertainty losses.
base: v1.yml
name: semi_uformer_base
network_g: {type: DehazeFormer, variant: s}
