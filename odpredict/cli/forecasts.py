"""Commands that train, forecast and backtest."""

import typer

app = typer.Typer()
