"""File formats. Each cuts a file into pieces, which tasks read as Arrow tables of cells."""
