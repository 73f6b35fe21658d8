"""From models to the published forecast: train and judge versions, then blend, reconcile and bound their output."""
