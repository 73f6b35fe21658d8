"""Models. They see a snapshot and nothing else, so they run without a database."""

import os

# By default torch's idle threads spin for long. That slows a forecast down several times while a training runs.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
