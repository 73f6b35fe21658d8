"""Error measures of forecasts against actuals."""
