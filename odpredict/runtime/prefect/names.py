"""What a site's parts are called in Prefect. Several sites can share a server, so each name has the site's in it."""

import re
import zlib
from datetime import datetime
from zoneinfo import ZoneInfo

from odpredict.site import Site

# A deployment hands these to its runs.
SITE_ID_VARIABLE = "ODPREDICT_SITE_ID"
ZONE_VARIABLE = "ODPREDICT_SITE_ZONE"

LIVE_QUEUE, DEFAULT_QUEUE, BACKFILL_QUEUE = QUEUES = ("live", "default", "backfill")  # by priority


def pools(site: Site) -> dict[str, str]:
    settings = site.settings.operations
    return {"cpu": settings.cpu_pool or f"{site.name}-cpu", "gpu": settings.gpu_pool or f"{site.name}-gpu"}


def run_name(flow: str, due: datetime, timezone: str) -> str:
    """Like "forecast 2024-03-04 07:30", in the site's time."""
    return f"{flow} {due.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"


def site_tag(site: Site) -> str:
    return f"odpredict-{site.id}"


def slug(name: str) -> str:
    """For keys that take only lower-case letters, digits and dashes. Different names stay different."""
    plain = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return plain if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}".lstrip("-")
