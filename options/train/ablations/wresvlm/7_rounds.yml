# Row 7: the full method.
base: ../../wresvlm_msbdn.yml
name: table2_7_rounds
