"""Keeping a user's query from the private tables, on a server where there is no analysts' role to do that."""

import re

from odpredict.errors import InputError
from odpredict.store.database import Connection, scalar
from odpredict.store.query import EXPLAIN_OR_SHOW, describe, errors_explained, one_statement

# The private schemas, and the planner's samples of their values.
PRIVATE_RELATIONS = r"odpredict_store\.\w*|odpredict_prefect\.\w*|pg_toast\.\w*|pg_stat(s|istic)\w*"
# The functions that read a table, a query or a file which is given as text.
INDIRECT_READERS = r"\w+_to_xml\w*|ts_stat|ts_rewrite|pg_read_\w+|lo_import|dblink\w*|crosstab\w*|connectby|xpath_table"
PRIVATE = re.compile(rf"\b({PRIVATE_RELATIONS}|({INDIRECT_READERS})(?=\())")
EXPLAIN = re.compile(
    r"\s*explain\s*(\((?!\s*(select|with|values|table)\b)[^()]*\)|(analy[sz]e\s+)?(verbose\s+)?)", re.IGNORECASE
)


def refuse_private_reads(connection: Connection, query: str) -> None:
    """The server resolves the query as a view and writes it back, with every name in one spelling and in full."""
    query = one_statement(query)
    if explain := EXPLAIN.match(query):
        query = query[explain.end() :]
    elif EXPLAIN_OR_SHOW.match(query):
        return
    with errors_explained(connection), connection.transaction(force_rollback=True):
        describe(connection, query)  # so it is one whole statement, which cannot leave the brackets below
        connection.execute(f"create temporary view checked_query as select from ({query}\n) q")
        connection.execute("set local search_path = ''")
        resolved = scalar(connection, "select pg_get_viewdef('pg_temp.checked_query'::regclass)")
    if private := PRIVATE.search(resolved):
        raise InputError(f"{private[0]} is not for analysts' queries. Query the views in the schema odpredict.")
