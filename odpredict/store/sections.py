"""Writing section loads."""

import numpy as np

from odpredict.assignment.sections import SectionLoads
from odpredict.store.binary import copy_rows
from odpredict.store.database import Connection


def write_sections(connection: Connection, slices: dict[int, int], loads: SectionLoads) -> None:
    """`slices` gives the slice of each row of the loads that is kept."""
    passengers, load_factors = (table[list(slices)] for table in (loads.passengers, loads.load_factors))
    from_keys, to_keys = (np.broadcast_to(keys, passengers.shape) for keys in np.array(loads.sections, np.int16).T)
    columns = {
        "slice": np.array(list(slices.values()), np.int64),
        "from_keys": from_keys,
        "to_keys": to_keys,
        "passengers": passengers.astype(np.float32),
        "load_factors": load_factors.astype(np.float32),
    }
    copy_rows(connection, "section_rows", columns)
