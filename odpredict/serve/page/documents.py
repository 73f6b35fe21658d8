"""All that the page can ask for, by name. The server works each out when it is asked for; a report holds them all."""

import gzip
from collections.abc import Callable
from functools import partial

from odpredict.serve.page.issue import Issue
from odpredict.serve.page.now import now_document
from odpredict.serve.page.numbers import Document, encoded
from odpredict.serve.page.scopes import scope_document, scopes_of
from odpredict.serve.page.trips import trips_document
from odpredict.serve.page.trust import trust_document
from odpredict.serve.page.week import Week
from odpredict.serve.status import site_status
from odpredict.store.database import Connection

Maker = Callable[[Connection], Document]


def makers(issue: Issue, week: Week | None, *, is_present: bool) -> dict[str, Maker]:
    """`is_present` is false for a look at the past, of which the status says nothing."""
    found: dict[str, Maker] = {
        "now": partial(now_document, issue=issue),
        "week": lambda _: week.document if week else {},
        "trust": lambda connection: trust_document(
            connection, issue, site_status(issue.site)["attention"] if is_present else None
        ),
    }
    for name, scope in scopes_of(issue).items():
        found[name] = _without_database(partial(scope_document, issue, week, scope))
    for interval, slice_ in issue.slices_of("od").items():
        found[f"trips/{issue.targets.index(interval)}"] = partial(trips_document, issue=issue, slice_=slice_)
    return found


def packed(document: Document) -> bytes:
    return gzip.compress(encoded(document), 3, mtime=0)


def _without_database(make: Callable[[], Document]) -> Maker:
    return lambda _: make()
