import os
import shutil
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from odpredict.errors import SchemaMismatch
from odpredict.runtime import postgres
from odpredict.runtime.postgres import programs
from odpredict.runtime.postgres.cluster import Cluster
from odpredict.runtime.postgres.locks import holding


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Inside a private folder, with a path that is too long for a socket. Three commands create it at once."""
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    folder = private / ("a site's 站 " * 12)
    with ThreadPoolExecutor(3) as pool:
        (url,) = set(pool.map(lambda _: postgres.start(folder, create=True), range(3)))
    ask(url, "alter system set fsync = off")  # recovery would sync every file, and no test cuts the power
    ask(url, "create table kept as select 7 as n")
    yield folder
    postgres.stop(folder)


def test_a_site_in_a_private_folder_works_and_the_folder_stays_private(folder):
    assert ask(postgres.start(folder), "select n from kept") == [(7,)]
    assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(Cluster(folder).password_file.stat().st_mode) == 0o600


def test_the_server_listens_on_loopback_alone_and_wants_its_password(folder):
    url = postgres.start(folder)
    assert ask(url, "show listen_addresses") == [("127.0.0.1",)]
    assert ask(url, "show unix_socket_directories") == [("",)]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url, password="another")


def test_the_url_outlasts_a_restart(folder):
    url = postgres.start(folder)
    assert postgres.stop(folder)
    assert not postgres.stop(folder)
    assert postgres.start(folder) == url


def test_a_port_that_was_taken_meanwhile_is_passed_over(folder):
    port = urlsplit(postgres.start(folder)).port
    postgres.stop(folder)
    with socket.create_server(("127.0.0.1", port)):
        assert ask(postgres.start(folder), "select n from kept") == [(7,)]
    postgres.stop(folder)


def test_a_killed_server_comes_back_with_its_data(folder):
    ask(postgres.start(folder), "create table before_the_crash as select 1 as n")
    cluster = Cluster(folder)
    os.kill(int(cluster.postmaster()[0]), signal.SIGKILL)
    with holding(cluster.life_lock):  # waits for its other processes to notice
        pass
    assert ask(postgres.start(folder), "select n from before_the_crash") == [(1,)]


def test_a_copy_of_a_running_site_is_its_own_cluster_and_can_be_moved(folder, tmp_path):
    url = postgres.start(folder)
    shutil.copytree(folder, tmp_path / "copy")
    assert not postgres.stop(tmp_path / "copy")
    try:
        ask(postgres.start(tmp_path / "copy"), "update kept set n = 8")
    finally:
        postgres.stop(tmp_path / "copy")
    moved = (tmp_path / "copy").rename(tmp_path / "moved")
    try:
        assert ask(postgres.start(moved), "select n from kept") == [(8,)]
    finally:
        postgres.stop(moved)
    assert ask(url, "select n from kept") == [(7,)]


def test_only_init_creates_a_database(tmp_path):
    with pytest.raises(SchemaMismatch, match="odpredict init"):
        postgres.start(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_cluster_is_never_opened_by_another_major_version(tmp_path, monkeypatch):
    (tmp_path / "postgres").write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 98.1'")
    (tmp_path / "postgres").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "download", lambda major: f"download {major}")
    assert programs.find("postgres", 98) == tmp_path
    assert programs.find("postgres", 97) == "download 97"
