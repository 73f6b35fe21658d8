"""The odpredict command. Commands import their jobs late, so that each pays only for what it uses."""

import os
import sys

import typer

from odpredict.cli import backtest, backups, files, forecasts, operations, outputs, site
from odpredict.cli.common import SiteOption, leading_site, say
from odpredict.errors import OdpredictError, first_line

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (site, files, forecasts, backtest, outputs, operations, backups):
    app.add_typer(group.app)


@app.callback()
def _root(folder: SiteOption = None) -> None:
    """Forecast how many people will travel between the stations of a metro, and enter and leave each one."""
    leading_site.set(folder)


def main() -> None:
    try:
        app(prog_name="odpredict")
    except Exception as error:
        if os.environ.get("ODPREDICT_DEBUG"):
            raise
        cause = " ".join(str(error).split())
        if not isinstance(error, OdpredictError | OSError):
            cause = f"{type(error).__name__}: {first_line(error)}. Set ODPREDICT_DEBUG=1 to see where."
        say(cause)
        sys.exit(1)
