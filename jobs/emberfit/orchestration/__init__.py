"""Airflow DAGs, the UI plugin and the local stack."""
