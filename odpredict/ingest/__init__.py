"""Files in, actuals out: each file's accepted records are kept, and what they add up to is derived from them.

`parse` turns a file into checked columns, `kinds` turns those into records, and `derive` turns records into counts,
trips and gaps. The jobs are imported when first used, so that a look into an empty inbox costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from odpredict.ingest.account import LoadReport

if TYPE_CHECKING:
    from odpredict.ingest.expiry import expire_card_hashes
    from odpredict.ingest.loading import load_file, withdraw

__all__ = ["LoadReport", "expire_card_hashes", "load_file", "withdraw"]
_HOMES = {"load_file": "loading", "withdraw": "loading", "expire_card_hashes": "expiry"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
