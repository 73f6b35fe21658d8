"""What the page shows, as it stood at a time. The views give only the newest, and a row for each value."""
