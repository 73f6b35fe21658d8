"""Commands that create and query a site."""

import typer

app = typer.Typer()
