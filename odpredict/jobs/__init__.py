"""What flows and commands run: forecast, outlook, train, backfill, backtest, score, alerts, backup and retention."""
