# Table 3, V3: the full model.
base: ../../semi_uformer.yml
name: semi_uformer_v3
