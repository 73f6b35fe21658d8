"""From the columns of each kind of file to its records."""
