"""The document of how far to trust the forecasts: the last day's runs, and recent accuracy."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from math import sqrt

from odpredict.domain.feeds import FEEDS
from odpredict.serve.page.issue import Issue
from odpredict.serve.page.numbers import Document
from odpredict.serve.status import site_status
from odpredict.store.database import Connection
from odpredict.store.page.issue import Row, first_run, runs
from odpredict.store.page.scores import recent_scores

SCORED_DAYS = 28
PROFILE = "profile"


def trust_document(connection: Connection, issue: Issue, *, with_status: bool) -> Document:
    scores = _grouped(recent_scores(connection, issue.day, SCORED_DAYS), lambda row: row["target"])
    return {
        "runs": _last_day(connection, issue),
        "attention": site_status(issue.site)["attention"] if with_status else None,
        "accuracy": {target: _accuracy(issue, target, rows) for target, rows in scores.items()},
    }


def _last_day(connection: Connection, issue: Issue) -> list[Document]:
    """Each issue that was due, with the status None if it has no run."""
    clock = issue.site.clock
    first = max(issue.interval - clock.slots_per_day + 1, clock.interval(first_run(connection)))
    due = clock.issues(first, issue.interval + 1) or [issue.interval]
    made = {clock.interval(run["issued_at"]): run for run in runs(connection, clock.start(due[0]), issue.issued_at)}
    return [
        {
            "at": clock.epoch(interval),
            "status": run.get("status"),
            "reason": run.get("reason"),
            "faults": {feed: seen["faults"] for feed in FEEDS if (seen := (run.get("feeds") or {}).get(feed))},
        }
        for interval in due
        for run in [made.get(interval, {})]
    ]


def _accuracy(issue: Issue, target: Hashable, scores: list[Row]) -> Document:
    cells_an_interval = max(len(issue.shown), 1) ** (2 if target == "od" else 1)
    half_a_day = len(issue.site.clock.service(issue.day)) / 2
    first = [row for row in scores if row["horizon"] == 1 and not row["outlook"]]
    profile = {row["day"]: row for row in first if row["model"] == PROFILE}

    def summary(rows: list[Row]) -> Document:
        intervals = max(round(sum(row["cells"] for row in rows) / cells_an_interval), 1)
        return _pooled(rows) | {"intervals": intervals, "isEnough": intervals >= half_a_day}

    def of_model(model: Hashable, rows: list[Row]) -> Document:
        twins = [profile[row["day"]] for row in rows if row["day"] in profile]
        return summary(rows) | {
            "model": model,
            "isPublished": rows[-1]["published"] and rows[-1]["day"] == first[-1]["day"],
            "profileRmse": _pooled(twins)["rmse"] if model != PROFILE and len(twins) == len(rows) else None,
            "byDay": [summary([row]) | {"day": row["day"]} for row in rows],
        }

    leads = _grouped((row for row in scores if row["published"]), lambda row: (row["outlook"], row["horizon"]))
    return {
        "models": [of_model(*pair) for pair in _grouped(first, lambda row: row["model"]).items()],
        "leads": [summary(rows) | {key: rows[0][key] for key in ("outlook", "horizon")} for rows in leads.values()],
    }


def _pooled(rows: list[Row]) -> Document:
    def mean(value: Callable[[Row], float], among: list[Row]) -> float:
        return sum(row["cells"] * value(row) for row in among) / sum(row["cells"] for row in among)

    relative, banded = [row for row in rows if row["wmape"]], [row for row in rows if row["coverage"] is not None]
    actual = mean(lambda row: row["mae"] / row["wmape"], relative) if relative else None
    return {
        "days": len({row["day"] for row in rows}),
        "rmse": sqrt(mean(lambda row: row["rmse"] ** 2, rows)),
        "wmape": actual and mean(lambda row: row["mae"], relative) / actual,
        "coverage": mean(lambda row: row["coverage"], banded) if banded else None,
    }


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Hashable, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
