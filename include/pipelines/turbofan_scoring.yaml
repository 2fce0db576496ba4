# Remaining life for the engines in service, from the champion of turbofan.yaml.
# Its DAG runs when that pipeline has a new champion, and when the asset below is updated.
kind: scoring
description: Remaining life, with its interval, for each new row of the fleet.

model: turbofan
data:
  train: simulated:turbofan_test.txt # the rows to score, read the way training read its own

schedule:
  assets: [{name: turbofan_readings}]
