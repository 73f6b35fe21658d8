"""Reading an events file that is only supposed, and never loaded."""

from pathlib import Path

from odpredict.domain.events import Event
from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.kinds.reference_data import SCHEMAS, read_rows
from odpredict.ingest.loading import checksum_of
from odpredict.ingest.parse.columns import printable
from odpredict.ingest.parse.containers import damage_explained, open_tables
from odpredict.ingest.parse.rows import Reading
from odpredict.ingest.parse.values import StationNames
from odpredict.settings.files import Layout
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.history import supposed_events
from odpredict.store.network import read_network


def read_scenario(site: Site, connection: Connection, path: Path, layout: Layout | None = None) -> list[Event]:
    """One bad row refuses the file, as an answer without it would be to another question."""
    checksum_of(path, "events")  # refuses what is not a file, or is too large
    layout, network, account = (
        layout or site.settings.files.layout("events", path.name),
        read_network(connection),
        Account(),
    )
    try:
        with damage_explained():
            rows = read_rows(
                Reading(lambda: open_tables(path, layout), SCHEMAS["events"], layout, account), network, site.clock
            )
        if account.unknown_names:
            raise InputError(
                f"unknown stations: {StationNames(network.stations).describe_unknown(account.unknown_names)}."
            )
        if account.rejected:
            raise InputError(" ".join(account.main_reasons()))
        if not rows:
            raise InputError("it has no events. Add a row.")
        for row in rows:
            if row["to_station"] is not None and not network.links:
                one, other = (network.ids[row[end]] for end in ("station", "to_station"))
                raise InputError(f"no line runs between {one} and {other}, as the site has no links. Load them first.")
    except InputError as error:
        raise InputError(f"{printable(path.name, 255)}: {error}") from None
    return supposed_events(connection, site.clock, rows)
