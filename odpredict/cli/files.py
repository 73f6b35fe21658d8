"""Commands that load and withdraw files."""

import typer

app = typer.Typer()
