"""A site on Prefect: its deployments, schedules, automations and workers."""
