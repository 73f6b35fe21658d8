"""Users' own views that are built on ours. PostgreSQL cannot keep a view while what it reads is replaced."""

from collections.abc import Collection
from typing import NamedTuple

import psycopg

from odpredict.errors import OdpredictError, first_line
from odpredict.store.database import Connection


class OwnView(NamedTuple):
    name: str  # with its schema, and quoted
    kind: str  # as SQL spells it: view, or materialized view
    definition: str  # the statements that make it, with its comments and indexes
    access: str  # those that give it its owner and readers
    contents: str  # the one that fills it, if it is materialized


class OwnViewInTheWay(OdpredictError):
    pass


# Every view in our public schema or built on our tables, each after those that it reads.
FIND = """
with recursive found (oid, depth) as (
    select c.oid, 0 from pg_class c join pg_namespace n on n.oid = relnamespace
    where nspname in ('odpredict', 'odpredict_store')
  union
    select ev_class, depth + 1 from found
    join pg_depend on (classid, refclassid, refobjid) = ('pg_rewrite'::regclass, 'pg_class'::regclass, found.oid)
    join pg_rewrite r on r.oid = objid and ev_class <> found.oid
    where depth < 100)
select name, kind,
    concat_ws('; ',
        format('create schema if not exists %s', relnamespace::regnamespace),
        format('create %s %s %s as %s %s', kind, name, 'with (' || array_to_string(reloptions, ', ') || ')',
               rtrim(pg_get_viewdef(oid), ';'), case relkind when 'm' then 'with no data' end),
        format('comment on %s %s is %L', kind, name, obj_description(oid, 'pg_class')),
        (select string_agg(format('comment on column %s.%I is %L', name, attname, col_description(oid, attnum)), '; ')
         from pg_attribute where attrelid = oid and col_description(oid, attnum) is not null),
        (select string_agg(pg_get_indexdef(indexrelid), '; ') from pg_index where indrelid = oid)),
    concat_ws('; ',
        format('alter %s %s owner to %s', kind, name, relowner::regrole),
        (select string_agg(format('grant %s %s on %s to %s %s', privilege_type, columns, name,
                                  coalesce(nullif(grantee, 0)::regrole::text, 'public'),
                                  case when is_grantable then 'with grant option' end), '; ')
         from (select null, relacl union all
               select format('(%I)', attname), attacl from pg_attribute where attrelid = oid) given (columns, acl),
              aclexplode(acl))),
    case when relkind = 'm' and relispopulated then format('refresh materialized view %s', name) else '' end
from (select oid, max(depth) as depth from found group by oid) deepest join pg_class using (oid),
     lateral (select oid::regclass::text as name,
                     case relkind when 'v' then 'view' else 'materialized view' end as kind) named
where relkind in ('v', 'm') and relnamespace::regnamespace::text <> 'odpredict_store' and relpersistence <> 't'
order by depth, oid"""


def find(connection: Connection, ours: Collection[str]) -> list[OwnView]:
    with connection.transaction(force_rollback=True):
        connection.execute("set local search_path = ''")  # so that every name comes with its schema
        return [view for view in map(OwnView._make, connection.execute(FIND)) if view.name not in ours]


def drop(connection: Connection, views: list[OwnView]) -> None:
    for view in reversed(views):
        try:
            connection.execute(f"drop {view.kind} {view.name}")
        except psycopg.errors.InsufficientPrivilege:
            raise OwnViewInTheWay(
                f"The view {view.name} is built on odpredict's and must be made anew, but belongs to another role. "
                f"Nothing was changed. Grant that role to {connection.info.user}, or drop the view, and try again."
            ) from None
        except psycopg.errors.DependentObjectsStillExist as error:
            raise in_the_way(error) from None


def in_the_way(error: psycopg.errors.DependentObjectsStillExist) -> OwnViewInTheWay:
    found = (error.diag.message_detail or first_line(error)).splitlines()[0]
    return OwnViewInTheWay(f"Only views can be made anew, and {found}. Nothing was changed. Drop it, and try again.")


def create(connection: Connection, views: list[OwnView]) -> None:
    for view in views:
        if cause := try_to_create(connection, view):
            raise OwnViewInTheWay(
                f"Your view {view.name} could not be kept: {cause}. "
                "Nothing was changed. Rename, change or drop the view, and try again."
            )


def grant_again(connection: Connection, views: list[OwnView]) -> None:
    """A view that was dropped and made anew has lost its readers. One that is gone needs none."""
    for view in views:
        try_to_create(connection, view._replace(definition="", contents=""))


def try_to_create(connection: Connection, view: OwnView) -> str | None:
    """Returns the cause if it fails."""
    try:
        with connection.transaction():
            connection.execute(f"{view.definition}; {view.access}; {view.contents}")
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.IntegrityError, psycopg.NotSupportedError) as error:
        return first_line(error)
    return None
