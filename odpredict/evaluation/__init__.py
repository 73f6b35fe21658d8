"""Metrics, nightly scoring and backtests."""
