"""NumPy arrays to and from PostgreSQL's binary format, without a Python object for each value."""

import numpy as np
from psycopg import postgres, sql

from odpredict.store.database import Connection

TYPES = {"int16": "int2", "int32": "int4", "int64": "int8", "float32": "float4"}
COPY_START, COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
ARRAY_HEADER = 5  # int32 values: dimensions, has nulls, element type, length, lower bound


def copy_rows(connection: Connection, table: str, columns: dict[str, np.ndarray]) -> None:
    """Append rows to a private table. A column of shape [rows] holds scalars, and one of [rows, n] arrays."""
    layout = [(name, _layout(values)) for name, values in columns.items()]
    rows = np.empty(len(next(iter(columns.values()))), [("fields", ">i2"), *layout])
    rows["fields"] = len(columns)
    for name, values in columns.items():
        field = rows[name]
        if values.ndim == 2:
            field["size"] = field.dtype.itemsize - 4
            field["header"] = 1, 0, postgres.types[TYPES[values.dtype.name]].oid, values.shape[1], 1
            field = field["elements"]
        field["size"], field["value"] = values.itemsize, values
    statement = sql.SQL("copy {} ({}) from stdin (format binary)").format(
        sql.Identifier("odpredict_store", table), sql.SQL(", ").join(map(sql.Identifier, columns))
    )
    with connection.cursor().copy(statement) as copy:
        copy.write(COPY_START + rows.tobytes() + COPY_END)


def sent_array(sent: bytes, dtype: type) -> np.ndarray:
    """What `array_send` gave for an array without nulls."""
    return np.frombuffer(sent, _element(np.dtype(dtype)), offset=4 * ARRAY_HEADER)["value"]


def _element(dtype: np.dtype) -> np.dtype:
    return np.dtype([("size", ">i4"), ("value", dtype.newbyteorder(">"))])


def _layout(values: np.ndarray) -> np.dtype:
    element = _element(values.dtype)
    if values.ndim == 1:
        return element
    return np.dtype([("size", ">i4"), ("header", ">i4", ARRAY_HEADER), ("elements", element, values.shape[1:])])
