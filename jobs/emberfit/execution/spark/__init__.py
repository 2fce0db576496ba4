"""Spark's side of execution: sessions, servers and the executor that uses them."""
