"""Commands that fetch weather, and write reports and exports."""

import typer

app = typer.Typer()
