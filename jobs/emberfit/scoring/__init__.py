"""Using a registered model: on Spark, through MLflow, and watching its input drift."""
