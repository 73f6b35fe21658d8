"""What a site runs on: Prefect, the local processes of `up`, and the embedded PostgreSQL."""
