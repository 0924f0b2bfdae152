# WResVLM's Table 2, row 1: the supervised loss alone, for as many steps as rows 2 to 6.
base: ../../supervised_msbdn.yml
name: table2_1_supervised
train: {total_iter: 80000}
