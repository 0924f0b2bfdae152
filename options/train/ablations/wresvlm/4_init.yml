# Row 4: the panel seeds the bank from other methods' results.
base: 5_prompts.yml
name: table2_4_init
train: {weights: {wpl: 0, feat: 0}}
