# Row 5: the weather-prompt loss, with the feature loss that the paper adds to steady it.
base: 6_semantics.yml
name: table2_5_prompts
train: {weights: {sem: 0}}
