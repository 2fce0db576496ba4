"""One module per DAG task. `order` lists them and `runner` runs them."""
