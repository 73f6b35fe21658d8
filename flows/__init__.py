"""The Prefect flows. Each names its steps and owns its retries; the work is done by plain jobs."""
