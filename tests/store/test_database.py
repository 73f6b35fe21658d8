import gc

import psycopg
import pytest

from odpredict.errors import DatabaseUnreachable
from odpredict.store.database import Database, lock, scalar, try_lock

BACKEND = "select pg_backend_pid()"


@pytest.fixture(scope="module")
def url(new_database):
    return new_database()


def ask(database, query, *parameters):
    with database.connection() as connection:
        return scalar(connection, query, parameters or None)


def end_backend(url, backend):
    assert ask(Database(url), "select pg_terminate_backend(%s, 10000)", backend)


def test_a_connection_is_used_again_with_nothing_left_of_its_session(url):
    database = Database(url, "Asia/Seoul")
    with database.connection() as connection:
        backend = scalar(connection, BACKEND)
        connection.execute("create temporary table leftover (); select pg_advisory_lock(1); set role pg_monitor")
        connection.execute("set timezone = 'UTC'; set default_transaction_read_only = on")
    with database.connection() as connection:
        assert connection.execute(
            """select pg_backend_pid(), to_regclass('leftover'), current_user::text, current_setting('TimeZone'),
                      current_setting('transaction_read_only')"""
        ).fetchone() == (backend, None, "odpredict", "Asia/Seoul", "off")
    assert ask(Database(url), "select pg_try_advisory_lock(1)")


def test_a_read_only_transaction_leaves_the_next_one_writable(url):
    database = Database(url)
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction), database.transaction(read_only=True) as connection:
        connection.execute("create table written ()")
    with database.transaction() as connection:
        connection.execute("create table written ()")
        assert scalar(connection, "show transaction_isolation") == "read committed"


def test_a_connection_that_the_server_ended_is_replaced(url):
    database = Database(url)
    end_backend(url, backend := ask(database, BACKEND))
    assert ask(database, BACKEND) != backend


def test_a_connection_lost_in_use_is_reported_once(url, caplog):
    database = Database(url)
    with pytest.raises(DatabaseUnreachable, match="went away"), database.connection() as connection:
        end_backend(url, scalar(connection, BACKEND))
        connection.execute("select")
    assert ask(database, "select 1") == 1
    assert not caplog.records


def test_a_connection_left_in_a_transaction_is_not_used_again(url):
    database = Database(url)
    with database.connection() as connection:
        connection.execute("begin; create table unfinished ()")
    assert ask(database, "select to_regclass('unfinished')") is None


def test_connections_close_with_their_database_object(url):
    database = Database(url)
    with database.connection() as connection:
        pass
    gc.disable()
    try:
        del database
        assert connection.closed
    finally:
        gc.enable()


def test_a_claimed_lock_is_refused_to_others_until_its_block_ends(url):
    database = Database(url)
    with database.claiming("job") as first, database.claiming("job") as second:
        assert (first, second) == (True, False)
    with Database(url).claiming("job") as later:
        assert later


def test_shared_locks_keep_out_only_an_exclusive_one(url):
    database = Database(url)
    with database.transaction() as one, database.transaction() as two, database.transaction() as three:
        lock(one, "days", shared=True)
        lock(two, "days", shared=True)
        assert not try_lock(three, "days")
