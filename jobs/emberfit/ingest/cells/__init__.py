"""From cells as they are written to typed values: count the spellings, decide, then convert."""
