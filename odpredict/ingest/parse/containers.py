"""Opening a file: plain, gzip, zip, Parquet or a workbook, as its first bytes tell."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from odpredict.errors import InputError
from odpredict.ingest import limits
from odpredict.ingest.parse.tables import Table, parquet_table, text_table
from odpredict.ingest.parse.workbooks import workbook_tables
from odpredict.settings.files import Layout

GZIP, ZIP, PARQUET, OLD_WORKBOOK = b"\x1f\x8b", b"PK", b"PAR1", b"\xd0\xcf\x11\xe0"
DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".gz", ".xlsx")


class _Metered(io.RawIOBase):
    """Stops a packed stream as soon as it has given too much."""

    def __init__(self, unpacked: Any, packed_so_far: Callable[[], int]) -> None:
        self._unpacked, self._packed_so_far = unpacked, packed_so_far

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        check_unpacked(self._unpacked.tell(), self._packed_so_far())
        return int(count)


def check_unpacked(unpacked: int, packed: int, limit: int = limits.UNPACKED_BYTES) -> None:
    if unpacked > limit:
        raise InputError(f"it unpacks to more than the limit of {limit >> 30} GB. Split it into several files.")
    if unpacked > max(limits.SMALL_BYTES, limits.PACKING_RATIO * packed):
        ratio = limits.PACKING_RATIO
        raise InputError(f"it unpacks to more than the limit of {ratio} times its size. Unpack it first.")


@contextmanager
def damage_explained() -> Iterator[None]:
    """The libraries' own messages may quote rows, and so card numbers."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, pa.ArrowException):
        raise InputError("it is damaged or cut short. Get a complete copy, and load that.") from None


def members(archive: zipfile.ZipFile, limit: int = limits.UNPACKED_BYTES) -> list[zipfile.ZipInfo]:
    """Its files, without what an operating system slips in."""
    everything = archive.infolist()
    check_unpacked(sum(each.file_size for each in everything), sum(each.compress_size for each in everything), limit)
    if any(each.flag_bits & 1 for each in everything):
        raise InputError("it is protected by a password. Unpack it first.")
    hidden = re.compile(r"(^|/)(\.(?!/)|__)")
    return [each for each in everything if not each.is_dir() and not hidden.search(each.filename)]


def open_tables(path: Path, *layouts: Layout) -> Iterator[Table]:
    """One table, or one for each data file in a zip and each chosen sheet."""
    with path.open("rb") as stream:
        yield from tables_in(stream, *layouts)


def tables_in(stream: IO[bytes], *layouts: Layout, nested: bool = False) -> Iterator[Table]:
    layout = layouts[0]
    magic = stream.read(4)
    stream.seek(0)
    if magic == PARQUET:
        yield parquet_table(stream, layout, check_unpacked)
    elif magic == OLD_WORKBOOK:
        yield from workbook_tables(stream, layouts)
    elif magic.startswith(GZIP):
        yield text_table(io.BufferedReader(_Metered(gzip.GzipFile(fileobj=stream), stream.tell), 1 << 20), layout)
    elif magic.startswith(ZIP) and not magic[2:3].isalnum():
        archive = zipfile.ZipFile(stream)
        if {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
            members(archive, limits.WORKBOOK_BYTES)
            stream.seek(0)
            yield from workbook_tables(stream, layouts)
            return
        if nested:
            raise InputError("it holds another zip. Unpack it first.")
        files = members(archive)
        for member in [each for each in files if each.filename.lower().endswith(DATA_SUFFIXES)] or files:
            with archive.open(member) as inner:
                yield from tables_in(inner, *layouts, nested=True)
    else:
        yield text_table(stream, layout)
