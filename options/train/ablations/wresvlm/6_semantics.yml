# Row 6: all five losses, for one round.
base: 7_rounds.yml
name: table2_6_semantics
train: {rounds: 1}
