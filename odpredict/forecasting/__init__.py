"""Jobs that train models and issue forecasts."""
