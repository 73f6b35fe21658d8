"""What users read: the status, exports and the report."""
