"""How counts and trips are packed into bytes. Whole numbers take less room than fractions."""

import numpy as np
import pyarrow as pa

from odpredict.snapshot.feeds import CELL, FRACTIONAL_CELL

DECIMALS = 4
UNITS = 10**DECIMALS  # of a trip, in a cell that holds a fraction
FRACTION = 0x8000  # marks such a cell, in its destination


def write_steps(steps: np.ndarray) -> list[tuple[bytes, bool]]:
    """For each interval of [intervals, parts, stations, 2] its bytes, and whether they are `fractional`."""
    whole = np.minimum(steps, 2**31 - 1).astype("<i4")
    has_fractions = (whole != steps).any(axis=(1, 2, 3)).tolist()
    return [((steps if own else whole)[t].tobytes(), own) for t, own in enumerate(has_fractions)]


def read_steps(data: bytes, parts: int, fractional: bool) -> np.ndarray:
    """[parts, stations, 2], negative where missing."""
    return np.frombuffer(data, "<f8" if fractional else "<i4").reshape(parts, -1, 2)


def cell_trips(cells: np.ndarray) -> np.ndarray:
    return np.where(cells["destination"] < FRACTION, cells["trips"], cells["trips"] / UNITS)


def read_cells(data: bytes) -> np.ndarray:
    """As CELL, or as FRACTIONAL_CELL if there is any fraction."""
    cells = np.frombuffer(data, CELL)
    if cells["destination"].max(initial=0) < FRACTION:
        return cells
    wide = cells.astype(FRACTIONAL_CELL)
    wide["destination"], wide["trips"] = cells["destination"] % FRACTION, cell_trips(cells)
    return wide


def compress(size: int, data: bytes) -> bytes:
    """The first bytes of `size` records together, then their second, and so on, compress well."""
    planes = np.frombuffer(data, np.uint8).reshape(size, -1).T
    return bytes([len(planes)]) + pa.compress(planes.tobytes(), "zstd", asbytes=True)


def decompress(size: int, data: bytes) -> bytes:
    planes = pa.decompress(memoryview(data)[1:], size * data[0], "zstd")
    return np.frombuffer(planes, np.uint8).reshape(-1, size).T.tobytes()
