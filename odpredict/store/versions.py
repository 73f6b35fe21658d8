"""Model versions, and which of them issues use."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from uuid import uuid4

from psycopg.types.json import Jsonb

from odpredict.domain.axes import Interval
from odpredict.domain.clock import Clock
from odpredict.domain.runs import Task
from odpredict.errors import InputError
from odpredict.models.base import State
from odpredict.models.versions import Version
from odpredict.store.database import Connection, lock, scalar


def add_versions(connection: Connection, clock: Clock, versions: Sequence[Version], until: Interval) -> list[Version]:
    insert = """insert into odpredict_store.versions (training, model, task, trained_until, validation_rmse,
                    accepted, passed, note, device, config, weights, checksum)
                values (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %b, %s) returning id"""
    training, stored = uuid4(), []
    for version in versions:
        facts = [training, version.model, version.task, clock.start(until), version.validation_rmse]
        verdict = [version.accepted, version.accepted, version.note]
        version_id = scalar(connection, insert, [*facts, *verdict, *_columns(version.state)])
        stored.append(replace(version, id=version_id, trained_until=until))
    return stored


def replace_state(connection: Connection, version_id: int, state: State) -> None:
    update = "update odpredict_store.versions set (device, config, weights, checksum) = (%s, %s, %b, %s) where id = %s"
    connection.execute(update, [*_columns(state), version_id])


def _columns(state: State) -> list[object]:
    return [state.device, Jsonb(state.config), state.weights, sha256(state.weights).digest()]


def ids_in_use(
    connection: Connection, issued_at: datetime | None, listed: Sequence[str] | None, tasks: Iterable[Task] = Task
) -> tuple[int, ...]:
    """The newest accepted version of each model and task that had not seen beyond `issued_at`, and every blend's.

    `listed` are the models that the settings allow, or None for all.
    """
    rows = connection.execute(
        """select distinct on (model, task) id from odpredict_store.versions
           where accepted and coalesce(trained_until <= %s, true)
             and (model = 'blend' or task = any (%s) and (coalesce(model = any (%s), true) or config ? 'by_name'))
           order by model, task, trained_until desc, id desc""",
        [issued_at, list(tasks), list(listed) if listed else None],
    )
    return tuple(version_id for (version_id,) in rows)


def blend_weights(connection: Connection, ids: Sequence[int]) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Of the blends among `ids`: by task, member and target, a weight for each horizon."""
    query = """select task, config -> 'weights' from odpredict_store.versions
               where model = 'blend' and id = any (%s::bigint[]) and config ? 'weights'"""
    return dict(connection.execute(query, [list(ids)]).fetchall())


def ids_in_older_formats(connection: Connection, formats: dict[str, int]) -> list[int]:
    query = "select id from odpredict_store.versions where (config -> 'format') < (%s::jsonb -> model) order by id"
    return [version_id for (version_id,) in connection.execute(query, [Jsonb(formats)])]


def ids_trained(connection: Connection, until: datetime, since: datetime) -> list[int]:
    query = "select id from odpredict_store.versions where trained_until = %s and created_at >= %s"
    return [version_id for (version_id,) in connection.execute(query, [until, since])]


def any_trained_by(connection: Connection, moment: datetime) -> bool:
    return scalar(
        connection, "select exists (select from odpredict_store.versions where trained_until <= %s)", [moment]
    )


def read_versions(connection: Connection, clock: Clock, ids: Sequence[int]) -> tuple[list[Version], list[str]]:
    """The versions that are whole, and a line on each that is not."""
    rows = connection.execute(
        """select id, trained_until, checksum, model, task, weights, config, device, validation_rmse, accepted, note
           from odpredict_store.versions where id = any (%s::bigint[]) order by id""",
        [list(ids)],
        binary=True,
    )
    whole, damaged = [], []
    for version_id, until, checksum, model, task, weights, config, device, *verdict in rows:
        if sha256(weights).digest() == checksum:
            version = Version(model, State(weights, config, device), Task(task), *verdict)
            whole.append(replace(version, id=version_id, trained_until=clock.interval(until)))
        else:
            damaged.append(f"the weights of {model} version {version_id} are damaged")
    return whole, damaged


def promote(connection: Connection, version_id: int) -> None:
    """Publish a version by setting aside the newer ones of its model. A blend brings the models trained with it."""
    lock(connection, "versions")
    chosen = connection.execute(
        """update odpredict_store.versions v set accepted = true from odpredict_store.versions named
           where named.id = %s::numeric and not named.config ? 'failure'
             and (v.id = named.id or (named.model = 'blend' and v.passed
                                      and (v.training, v.task) = (named.training, named.task)))
           returning v.model, v.task, v.trained_until, v.id""",
        [version_id],
    ).fetchall()
    if not chosen:
        raise InputError(f"There is no model version {version_id} to publish. See `odpredict models list`.")
    connection.cursor().executemany(
        """update odpredict_store.versions set accepted = false
           where (model, task) = (%s, %s) and (trained_until, id) > (%s, %s)""",
        chosen,
    )


def set_aside(connection: Connection, ids: list[int]) -> None:
    connection.execute("update odpredict_store.versions set accepted = false where id = any (%s)", [ids])


def set_aside_damaged(connection: Connection) -> None:
    connection.execute(
        "update odpredict_store.versions set accepted = false where accepted and sha256(weights) <> checksum"
    )


def set_aside_all_but(connection: Connection, listed: Sequence[str]) -> None:
    update = "update odpredict_store.versions set accepted = false where accepted and model <> all (%s)"
    connection.execute(update, [[*listed, "blend"]])


def roll_back(connection: Connection) -> list[int]:
    """Set aside the newest training that is published, so that issues use what came before it."""
    lock(connection, "versions")
    rows = connection.execute(
        """update odpredict_store.versions set accepted = false
           where accepted and training = (
               select training from odpredict_store.versions
               where accepted order by trained_until desc, id desc limit 1)
           returning id"""
    ).fetchall()
    if not rows:
        raise InputError("No model version is published, so there is nothing to roll back. Forecasts use the profile.")
    return sorted(version_id for (version_id,) in rows)
