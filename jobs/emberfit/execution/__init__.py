"""Running functions over files: on this machine's cores, or on Spark."""
