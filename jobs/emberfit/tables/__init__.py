"""Reading, labelling, checking and splitting tables."""
