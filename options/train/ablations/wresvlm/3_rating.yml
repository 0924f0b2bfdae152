# Row 3: one VLM's rating admits labels to a bank that starts from the teacher's outputs.
base: 4_init.yml
name: table2_3_rating
guidance: {candidates: ~}
