"""Airflow and Spark on this machine: for one run, or for `up` and `down`."""
