# Remaining life of a fleet. As shipped it runs on simulated engines; for NASA's C-MAPSS files:
#   emberfit run turbofan.yaml --set data.train=train_FD001.txt \
#     --set data.test=test_FD001.txt --set data.truth=RUL_FD001.txt
name: turbofan
description: Remaining life of turbofan engines, in cycles.

schedule:
  cron: "0 3 * * *"

data:
  train: simulated:turbofan_train.txt
  test: simulated:turbofan_test.txt
  truth: simulated:turbofan_truth.txt
  columns: [id, cycle, setting1, setting2, setting3, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11,
            s12, s13, s14, s15, s16, s17, s18, s19, s20, s21]
  unit: id
  time: cycle
  target: rul
  life:
    all_failed: true
    cap: 125

validate:
  suite: turbofan

split:
  folds: 4
  validation: 0.2

features:
  use: [cycle, "s?", "s??"]
  fleet:
    settings: "setting?"

train:
  families:
    mean:
    glr:
      regParam: [0, 0.5, 1, 10, 30, 50]
    tree:
      maxDepth: [5, 10]
      maxBins: [4, 8]
    lightgbm:
      num_leaves: 16
      min_data_in_leaf: 100
      feature_fraction: 0.3
      extra_trees: true
    degradation:

evaluate:
  in_service: [5, 150]
  nasa_score: true
