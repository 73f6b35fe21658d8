"""From the bytes of a file to checked columns."""
