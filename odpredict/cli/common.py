"""What all commands share: the --site option, messages, progress and tables."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from odpredict.progress import Progress

if TYPE_CHECKING:
    from odpredict.site import Site

DEFAULT_PORT = 4200  # Prefect's; the page has the next
SITE_HELP = "The site's folder. Default: ODPREDICT_SITE, else the current folder."
SiteOption = Annotated[Path | None, typer.Option("--site", metavar="DIR", help=SITE_HELP)]
Names = Annotated[list[str] | None, typer.Option("--model", metavar="NAME", help="Train only this. May be repeated.")]
From = Annotated[str, typer.Option("--from", metavar="TIME", help="The start of the range, included.")]
To = Annotated[str, typer.Option("--to", metavar="TIME", help="The end of the range, excluded.")]

# --site may also come before the command's name.
leading_site: ContextVar[Path | None] = ContextVar("leading_site", default=None)


def chosen_folder(folder: Path | None) -> Path | None:
    return folder or leading_site.get()


def open_site(folder: Path | None) -> "Site":
    from odpredict.site import Site

    return Site.load(chosen_folder(folder))


def say(message: str) -> None:
    """Messages go to standard error, so that results can be piped."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each task on a terminal, and a line for each task elsewhere."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    columns = rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.TaskProgressColumn()
    tasks: dict[str, rich.TaskID] = {}
    with rich.Progress(*columns, rich.TimeElapsedColumn(), console=console, disable=not console.is_terminal) as bars:

        def show(task: str, share: float) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=1)
                if not console.is_terminal:
                    say(task)
            bars.update(tasks[task], completed=share)

        yield show


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns on standard output. Nothing is cut or wrapped."""
    from rich.cells import cell_len

    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    for line in lines:
        padded = (text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def _cell(value: object) -> str:
    text = "" if value is None or value != value else f"{value:.3f}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)
