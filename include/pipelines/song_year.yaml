# The year of a song from its timbre. As shipped it runs on simulated songs; for the real ones:
#   emberfit run song_year.yaml --set data.train=YearPredictionMSD.txt
name: song_year
description: Release year from audio features. The file has no header, and the year comes first.

schedule:
  cron: "0 4 * * 1"

data:
  train: simulated:songs.txt
  target: c0

features:
  scale: minmax  # keeps the products small enough for the larger steps to converge
  products: true

train:
  families:
    mean:
    ridge:
    gradient_descent:
      step: [1.0e-5, 1, 10, 100]
      iterations: [50, 100, 500]
      regParam: [0, 1.0e-5, 1]
