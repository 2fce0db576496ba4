# The day's service list, from the champion of plant.yaml.
kind: scoring
description: One row for each compressor in service, the most urgent first.

model: plant
latest: true
data:
  train: simulated:plant_readings.csv # the other tables are read afresh, from their trained paths

schedule:
  cron: "0 5 * * *"
