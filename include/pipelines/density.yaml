# A kernel density, drawn against the normal curve that the rows came from.
# For your own rows: --set data.train=FILE --set columns=COL --set bandwidth=sheather-jones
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
  threshold: 0.1 # fail if a tenth of the mass has moved since the preceding run

schedule:
  cron: "@daily"
