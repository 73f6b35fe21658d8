"""Commands that run, deploy and back up a site."""

import typer

app = typer.Typer()
