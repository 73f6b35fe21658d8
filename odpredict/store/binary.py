"""Rows and NumPy arrays to and from PostgreSQL's binary format, without a Python object for each value of an array."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from psycopg import postgres

from odpredict.store.database import Connection

TYPES = {"bool": "bool", "int16": "int2", "int32": "int4", "int64": "int8", "float32": "float4", "float64": "float8"}
ARRAY_HEADER = 5  # int32 values: dimensions, has nulls, element type, length, lower bound


def copy_rows(connection: Connection, table: str, columns: Mapping[str, Sequence[Any] | np.ndarray]) -> None:
    """Append rows to a private table. A NumPy column of shape [rows, n] holds arrays, and so may a list of bytes."""
    values = [_plain(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    if values and len(values[0]):
        names, cursor = ", ".join(columns), connection.cursor()
        described = cursor.execute(f"select {names} from odpredict_store.{table} limit 0").description or ()
        with cursor.copy(f"copy odpredict_store.{table} ({names}) from stdin (format binary)") as copy:
            pairs = zip(values, described, strict=True)
            copy.set_types(["bytea" if isinstance(own[0], bytes) else column.type_code for own, column in pairs])
            for row in zip(*values, strict=True):
                copy.write_row(row)


def by_column(names: str, rows: Iterable[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """Rows as `copy_rows` takes them. `names` is separated by spaces."""
    return dict(zip(names.split(), zip(*rows, strict=True), strict=False))


def encode_arrays(values: np.ndarray) -> list[bytes]:
    """Each row of [rows, n] as an array without nulls."""
    layout = [("header", ">i4", ARRAY_HEADER), ("elements", _element(values.dtype), values.shape[1:])]
    rows = np.empty(len(values), layout)
    rows["header"] = 1, 0, postgres.types[TYPES[values.dtype.name]].oid, values.shape[1], 1
    rows["elements"]["size"], rows["elements"]["value"] = values.itemsize, values
    return rows.view(f"V{rows.itemsize}").tolist()


def encode_with_nulls(values: np.ndarray) -> list[bytes]:
    """Each row of [rows, n] as an array of float8 in which NaN is null."""
    is_null = np.isnan(values)
    rows = np.empty(
        len(values), [("header", ">i4", ARRAY_HEADER), ("elements", _element(values.dtype), values.shape[1:])]
    )
    rows["header"] = 1, is_null.any(), postgres.types["float8"].oid, values.shape[1], 1
    rows["elements"]["size"], rows["elements"]["value"] = np.where(is_null, -1, 8), values
    if not is_null.any():
        return rows.view(f"V{rows.itemsize}").tolist()
    is_sent = np.ones((len(values), rows.itemsize // 4), bool)  # by words of four bytes: a null has only its size
    is_sent[:, ARRAY_HEADER + 1 :: 3] = is_sent[:, ARRAY_HEADER + 2 :: 3] = ~is_null
    sent, ends = rows.view(np.uint32)[is_sent.ravel()].tobytes(), 4 * np.cumsum(is_sent.sum(axis=1))
    return [sent[start:end] for start, end in pairwise([0, *ends.tolist()])]


def sent_array(sent: bytes, dtype: type) -> np.ndarray:
    """What `array_send` gave for an array without nulls."""
    return np.frombuffer(sent, _element(np.dtype(dtype)), offset=4 * ARRAY_HEADER)["value"]


def _plain(column: np.ndarray) -> list[Any]:
    return encode_arrays(column) if column.ndim == 2 else column.tolist()


def _element(dtype: np.dtype) -> np.dtype:
    return np.dtype([("size", ">i4"), ("value", dtype.newbyteorder(">"))])
