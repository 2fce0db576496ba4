"""What each stage gives to later stages and to the report."""
