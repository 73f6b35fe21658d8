"""Jobs that keep a site running: retention, backups, shared backfills and the demo's feed."""
