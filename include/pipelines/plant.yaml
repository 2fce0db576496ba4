# The risk that each machine of a plant fails soon. As shipped it runs on simulated compressors;
# docs/fleets.md says what each table holds.
description: Each compressor's remaining life in days, and its risk of failing within 7 and 14.

schedule:
  cron: "@weekly"

data:
  train: simulated:plant_readings.csv
  join: simulated:plant_compressors.csv
  logs: simulated:plant_alarms.csv
  unit: compressor
  time: day
  target: days_left
  life:
    events: simulated:plant_failures.csv
    maintenance: simulated:plant_services.csv
    horizons: [7, 14]
    cap: 60
