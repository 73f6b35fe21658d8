"""Keeping the public holidays of the `calendar` view in step with the settings."""

from datetime import date
from importlib.metadata import version

from odpredict.settings.network import NetworkSettings
from odpredict.store.database import Connection, lock, scalar

FIRST_YEAR, YEARS_AHEAD = 2000, 10


def refresh_public_holidays(connection: Connection, network: NetworkSettings) -> None:
    """Writes only when the settings, the package or the year have changed."""
    years = range(FIRST_YEAR, date.today().year + YEARS_AHEAD + 1)
    source = network.country and str((network.country, network.region, network.holidays, years, version("holidays")))
    if scalar(connection, "select holidays_from from odpredict_store.site") != source:
        # Every command checks, and most need neither of these.
        from odpredict.domain.calendar import Calendar
        from odpredict.store.records.reference_data import replace_table

        lock(connection, "public holidays")
        days = Calendar(network, {}).public_days(years)
        replace_table(connection, "public_holidays", (day._asdict() | {"date": str(day.date)} for day in days))
        connection.execute("update odpredict_store.site set holidays_from = %s", [source])
