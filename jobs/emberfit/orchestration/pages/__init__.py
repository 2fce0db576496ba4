"""What the plugin serves inside Airflow's API server, behind Airflow's login."""
