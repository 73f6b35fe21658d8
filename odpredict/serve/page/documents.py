"""All that the page can ask for, by name. Each is worked out when it is first asked for; a report asks for all."""

import gzip
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Generic, NamedTuple, Self, TypeVar

from odpredict.serve.page.issue import Issue
from odpredict.serve.page.now import now_document
from odpredict.serve.page.numbers import Document, encoded
from odpredict.serve.page.scopes import Scope, scope_document, scopes_of
from odpredict.serve.page.trips import trips_document
from odpredict.serve.page.trust import trust_document
from odpredict.serve.page.week import Week, week_document
from odpredict.store.database import Connection

Value = TypeVar("Value")


class Once(Generic[Value]):
    """Threads that call it while the first is at work wait for that result. A failure is not kept."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make, self._lock = make, Lock()
        self._made: list[Value] = []

    def __call__(self) -> Value:
        with self._lock:
            self._made = self._made or [self._make()]
            return self._made[0]


class Outlook(NamedTuple):
    """What is slow to read, and serves many issues."""

    week: Once[Week | None]
    document: Once[bytes]

    @classmethod
    def of(cls, issue: Issue) -> Self:
        return cls(Once(partial(_read, Week.of, issue)), _document(week_document, issue))


def documents(issue: Issue, outlook: Outlook, *, is_present: bool) -> dict[str, Once[bytes]]:
    """`is_present` is false for a look at the past, of which the status says nothing."""

    def of_scope(scope: Scope) -> Once[bytes]:
        return Once(lambda: packed(scope_document(issue, outlook.week(), scope)))

    trips = {
        f"trips/{issue.targets.index(interval)}": _document(partial(trips_document, slice_=slice_), issue)
        for interval, slice_ in issue.slices_of("od").items()
    }
    return {
        "now": _document(now_document, issue),
        "week": outlook.document,
        "trust": _document(partial(trust_document, with_status=is_present), issue),
        **{name: of_scope(scope) for name, scope in scopes_of(issue).items()},
        **trips,
    }


def packed(document: Document) -> bytes:
    return gzip.compress(encoded(document), 3, mtime=0)


def _document(make: Callable[[Connection, Issue], Document], issue: Issue) -> Once[bytes]:
    return Once(lambda: packed(_read(make, issue)))


def _read(make: Callable[[Connection, Issue], Value], issue: Issue) -> Value:
    with issue.site.database.transaction(read_only=True) as connection:
        return make(connection, issue)
