"""File formats. Each cuts a file into fragments, which tasks read as Arrow tables of cells."""
