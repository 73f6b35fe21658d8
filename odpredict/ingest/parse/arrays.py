"""Small tools for Arrow columns."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.errors import InputError


def view(array: pa.Array, dtype: type) -> np.ndarray:
    """The values of a fixed-width array, without a copy. What lies under a null is undefined."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def mask(array: pa.Array) -> np.ndarray:
    return view(array.cast(pa.uint8()), np.bool_)


def codes(column: pa.Array) -> np.ndarray:
    """A small number for each distinct cell."""
    return view(pc.dictionary_encode(column, null_encoding="encode").indices, np.int32)


def lookup(texts: list[str], places: np.ndarray) -> pa.Array:
    """A long column of a few texts."""
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), pa.array(texts, pa.string()))


def blank(column: pa.Array) -> np.ndarray:
    is_text = pa.types.is_string(column.type)
    return mask(pc.equal(pc.ascii_trim_whitespace(column), "") if is_text else column.is_null())


def plain(column: pa.Array) -> pa.Array:
    """Numbers and times stay as they are, and the rest becomes text without nulls."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    stays = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp)
    return column if any(is_of_type(column.type) for is_of_type in stays) else as_text(column)


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):  # whole numbers, without an exponent
            column = column.cast(pa.int64())
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"it has a column of the type {column.type}. Save that column as text.") from None
    return text.fill_null("") if text.null_count else text


def joined(columns: list[pa.Array]) -> pa.Array:
    """One below the other, as text unless they have one type."""
    is_alike = len({column.type for column in columns}) == 1
    return pa.concat_arrays(columns if is_alike else [as_text(column) for column in columns])
