# Row 2: a plain mean teacher. Its output is the label; there is no rater and no bank.
base: 3_rating.yml
name: table2_2_mean_teacher
guidance: {experts: ~, online: ~}
