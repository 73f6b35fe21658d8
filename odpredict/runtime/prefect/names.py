"""What a site's parts are called in Prefect. Several sites can share a server, so each name has the site's in it."""

import re
import zlib
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from odpredict.site import Site

# A deployment hands these to its runs.
SITE_ID_VARIABLE = "ODPREDICT_SITE_ID"
ZONE_VARIABLE = "ODPREDICT_SITE_ZONE"

LIVE_QUEUE, DEFAULT_QUEUE, BACKFILL_QUEUE = QUEUES = ("live", "default", "backfill")  # by priority


class Pool(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


def pools(site: "Site") -> dict[Pool, str]:
    settings = site.settings.operations
    return {Pool.CPU: settings.cpu_pool or f"{site.name}-cpu", Pool.GPU: settings.gpu_pool or f"{site.name}-gpu"}


def site_tag(site: "Site") -> str:
    return f"odpredict-{site.id}"


def slug(name: str) -> str:
    """For keys that take only lower-case letters, digits and dashes. Different names stay different."""
    plain = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return plain if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}".lstrip("-")
