"""Writing a file that a user asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from odpredict.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft in a folder of its own, which takes the place of `path` only once it is whole."""
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    path = path.resolve()
    with TemporaryDirectory(prefix=".odpredict-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
