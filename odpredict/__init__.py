"""Short-term forecasts of metro origin-destination matrices and station flows."""

import os

# Idle threads of NumPy's OpenBLAS and of torch spin for long by default, and take the cores from whichever has work.
# On two cores that makes a forecast up to four times slower. Both settings are read when the library is imported.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
