"""Running a site on Prefect: its deployments, alarms and workers, and the processes behind `up` and `down`."""
