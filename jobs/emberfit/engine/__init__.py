"""Getting a Spark session and running Python work on it."""
