# A kernel density, drawn against the normal curve that the rows came from.
# For your own rows: --set data.train=FILE --set columns=COL --set bandwidth=auto
kind: density
description: The density of 15,000 draws from N(2, 3²).

data:
  train: simulated:normal.csv

columns: [x]
kernel: epanechnikov
bandwidth: 0.8
grid: {points: 128}
truth: {shape: normal, mean: 2, deviation: 3}

compare:
  threshold: auto # alert if it has moved since the preceding run, by more than noise

schedule:
  cron: "@daily"
