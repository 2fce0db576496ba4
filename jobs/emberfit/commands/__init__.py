"""One module per CLI command. Heavy imports stay inside the command, so --help is quick."""
