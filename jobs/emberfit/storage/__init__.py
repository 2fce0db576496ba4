"""Files that may be local or behind a URI."""
