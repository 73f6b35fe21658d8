"""Numbered migrations, and example queries."""
