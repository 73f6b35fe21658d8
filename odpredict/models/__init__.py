"""Models. They see a snapshot and nothing else, so they run without a database."""
