"""Short-term forecasts of metro origin-destination matrices and station flows."""
