"""Writing files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from odpredict.errors import InputError
from odpredict.runtime.postgres.locks import holding, is_held

DRAFT_PREFIX, LOCK = ".odpredict-draft-", ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft in a folder of its own, which takes the place of `path` only once it is whole."""
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    path = path.resolve()
    with draft_folder(path.parent) as folder:
        draft = folder / path.name
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden, private folder for the block. Those that killed processes left in `parent` are removed first."""
    for left in parent.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):  # another user's, or gone meanwhile
            # A draft is begun only under the lock, so a folder with a draft and a free lock has lost its process.
            if any(each.name != LOCK for each in left.iterdir()) and not is_held(left / LOCK):
                shutil.rmtree(left)
    drafts = TemporaryDirectory(prefix=DRAFT_PREFIX, dir=parent, ignore_cleanup_errors=True)
    with drafts as folder, holding(Path(folder, LOCK)):
        yield Path(folder)


def create_secret(path: Path) -> None:
    """A file of 256 random bits that only its owner can read. One that is there already stays."""
    with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(32))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
