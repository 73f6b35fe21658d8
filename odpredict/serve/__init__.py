"""What users read: the status, exports, the page and the read API."""
