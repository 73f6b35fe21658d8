"""The SQL views as DataFrames, for notebooks.

from odpredict.api import connect

metro = connect("path/to/site")
metro.view("station_forecast", "2024-03-04", "2024-03-05", station="S001")
metro.query("select station, sum(entries) from station_actual group by 1")
"""

from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa

from odpredict.site import Site
from odpredict.store.access import as_analyst
from odpredict.store.database import Connection
from odpredict.store.views import View, When, arrow_tables


class Views:
    """Read-only. Times come in the site's zone, and ids as text."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def view(self, name: str, start: When | None = None, end: When | None = None, **equal: object) -> pd.DataFrame:
        """A view's rows from `start` up to `end`. Each keyword keeps the rows with that value, or one of a list."""
        with as_analyst(self._site.database) as connection:
            return self._frame(connection, View(connection, self._site.clock, name).query(start, end, equal))

    def query(self, select: str) -> pd.DataFrame:
        with as_analyst(self._site.database, users_text=True) as connection:
            return self._frame(connection, select)

    def _frame(self, connection: Connection, select: str) -> pd.DataFrame:
        with closing(arrow_tables(connection, select, self._site.settings.network.timezone)) as tables:
            return pa.concat_tables(tables).to_pandas()


def connect(folder: Path | str | None = None) -> Views:
    """The site in `folder`, else in ODPREDICT_SITE or the current folder, else the one in ODPREDICT_DATABASE_URL."""
    return Views(Site.load(folder))
