# A Nadaraya-Watson regression, drawn against the sine that the rows came from.
# For your own rows: --set data.train=FILE --set x=COL --set y=COL --set bandwidth=auto
kind: smooth
description: 1,500 uniform points on [0, 1], with y = sin(x / (0.05π)) + N(0, 0.1²).

data:
  train: simulated:sine.csv

x: x
y: y
degree: 0
kernel: epanechnikov
bandwidth: 0.05
grid: {points: 128, spacing: random}
truth: {shape: sine, scale: 0.15707963267948966} # 0.05π

compare:
  threshold: auto # alert if it has moved since the preceding run, by more than noise

schedule:
  cron: "@daily"
