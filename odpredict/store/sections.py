"""Writing section loads."""

import numpy as np

from odpredict.store.binary import copy_rows
from odpredict.store.database import Connection


def write_sections(
    connection: Connection,
    slices: list[int],
    sections: list[tuple[int, int]],
    passengers: np.ndarray,
    load_factors: np.ndarray,
) -> None:
    """The two tables are [slices, sections]."""
    if not slices:
        return
    from_keys, to_keys = (np.broadcast_to(keys, passengers.shape) for keys in np.array(sections, np.int16).T)
    columns = {
        "slice": np.array(slices, np.int64),
        "from_keys": from_keys,
        "to_keys": to_keys,
        "passengers": passengers.astype(np.float32),
        "load_factors": load_factors.astype(np.float32),
    }
    copy_rows(connection, "section_rows", columns)
