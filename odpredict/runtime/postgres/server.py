"""Creating, starting and stopping a site's cluster."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from odpredict.errors import DatabaseUnreachable, SchemaMismatch
from odpredict.runtime.postgres import programs
from odpredict.runtime.postgres.cluster import HOST, NAME, Cluster
from odpredict.runtime.postgres.locks import holding, is_held

PATIENCE_SECONDS = 600  # recovery after a crash, or the last checkpoint, can take minutes
PORTS = range(15_000, 32_000)  # below those that the system hands out

CONFIGURATION = f"""
listen_addresses = '{HOST}'
unix_socket_directories = ''
shared_buffers = 512MB
work_mem = 32MB
maintenance_work_mem = 256MB
random_page_cost = 1.1
jit = off
wal_level = minimal
max_wal_senders = 0
max_wal_size = 2GB
checkpoint_timeout = 15min
# The log never quotes a statement or a row: they may hold passwords or passengers' records.
log_min_error_statement = panic
log_error_verbosity = terse
log_checkpoints = off
"""


def start(cluster: Cluster, *, create: bool) -> str:
    if not (create or cluster.data.exists()):
        raise SchemaMismatch("This site has no database yet. Run `odpredict init`, or set ODPREDICT_DATABASE_URL.")
    cluster.home.mkdir(parents=True, exist_ok=True)
    cluster.home.chmod(0o700)
    with holding(cluster.change_lock):
        if not cluster.data.exists():
            _create(cluster)
        launched = False
        for _ in _waiting(cluster, "start"):
            if url := cluster.running_url():
                return url
            if is_held(cluster.life_lock):
                continue
            if launched:
                break
            _launch(cluster)
            launched = True
    raise _failure(cluster, "start")


def stop(cluster: Cluster) -> bool:
    if not is_held(cluster.life_lock):
        return False
    with holding(cluster.change_lock):
        told = None
        for _ in _waiting(cluster, "stop"):
            if not is_held(cluster.life_lock):
                break
            if told is None and (told := _postmaster(cluster)):
                with suppress(psutil.NoSuchProcess):
                    told.send_signal(signal.SIGINT)  # the fast shutdown, which rolls open transactions back
    return True


def _create(cluster: Cluster) -> None:
    """Built aside and then renamed, so that an interrupted attempt leaves no half cluster."""
    draft = cluster.home / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    password = secrets.token_hex(24)
    cluster.password_file.write_text(password)
    cluster.password_file.chmod(0o600)
    statements = [
        f"alter role {NAME} password '{password}'",
        "revoke all on database postgres, template1 from public",
        f"create database {NAME}",
    ]
    with _entering(cluster, draft) as (data, options):
        folder = programs.find("initdb", **_account(cluster))

        def run(program: str, *words: str, script: str = "") -> int:
            return subprocess.run([folder / program, *words], input=script.encode(), **options).returncode

        if run("initdb", "-D", data, "-U", NAME, "--encoding=UTF8", "--locale=C", "--auth=reject", "--no-sync"):
            raise _failure(cluster, "initialise")
        (draft / "pg_hba.conf").write_text(f"host all all {HOST}/32 scram-sha-256\n")
        with (draft / "postgresql.conf").open("a") as configuration:
            configuration.write(CONFIGURATION)
        alone = ("postgres", "--single", "-F", "-D", data, "-c")
        if run(*alone, "exit_on_error=on", "postgres", script="\n".join(statements)):
            raise _failure(cluster, "initialise")
        # A build without lz4 refuses this and keeps its default.
        run(*alone, "exit_on_error=off", "postgres", script="alter system set wal_compression = lz4")
    with ThreadPoolExecutor(32) as pool:  # PostgreSQL would sync its thousand files one after the other
        list(pool.map(_sync, [*draft.rglob("*"), draft, cluster.password_file]))
    draft.rename(cluster.data)
    _sync(cluster.home)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _launch(cluster: Cluster) -> None:
    if process := _postmaster(cluster):
        raise DatabaseUnreachable(f"Process {process.pid}, started by hand, has {cluster.data} open. Stop it first.")
    cluster.pid_file.unlink(missing_ok=True)  # left by a crash, or copied from a running site
    major = int((cluster.data / "PG_VERSION").read_text())
    folder = programs.find("postgres", major, **_account(cluster))
    with _entering(cluster, cluster.data) as (data, options), holding(cluster.life_lock) as life:
        options["pass_fds"].append(life)
        command = [str(folder / "postgres"), "-D", data, "-p", str(_port(cluster))]
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    threading.Thread(target=server.wait, daemon=True).start()


@contextmanager
def _entering(cluster: Cluster, data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name by which PostgreSQL's programs reach `data`, and the options to run them with."""
    account = _account(cluster)
    if account and data.stat().st_uid != account["user"]:
        for path in [*data.rglob("*"), data]:
            os.chown(path, account["user"], account["group"], follow_symlinks=False)
    data.chmod(0o700)
    handle = os.open(data, os.O_RDONLY)
    # Through an inherited descriptor, the account needs no right to the folders above.
    by_handle = Path(f"/proc/self/fd/{handle}")
    try:
        with cluster.log.open("ab") as log:
            options = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, "pass_fds": [handle], **account}
            yield str(by_handle if by_handle.exists() else data), {**options, "stdout": log, "stderr": log}
    finally:
        os.close(handle)


def _account(cluster: Cluster) -> dict[str, Any]:
    """PostgreSQL refuses to run as root. It then runs as the cluster's owner or, if that is root, unprivileged."""
    if os.geteuid() != 0:
        return {}
    home = cluster.home.stat()
    user, group = home.st_uid, home.st_gid
    if user == 0:
        try:
            user, group = pwd.getpwnam("postgres")[2:4]
        except KeyError:
            user, group = pwd.getpwnam("nobody")[2:4]
    return {"user": user, "group": group, "extra_groups": []}


def _port(cluster: Cluster) -> int:
    """The same at every start, unless it is taken, and another one for a copy."""
    first = zlib.crc32(str(cluster.data.stat().st_ino).encode()) % (len(PORTS) - 100)
    return next(port for port in PORTS[first:] if is_free(port))


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _postmaster(cluster: Cluster) -> psutil.Process | None:
    """The process that the pid file names, unless it is known not to be this cluster's server."""
    with suppress(psutil.Error, IndexError, ValueError):
        process = psutil.Process(int(cluster.postmaster()[0]))
        # With the lock held the file is our own. Root in a container may not see another account's folder.
        if is_held(cluster.life_lock) or process.cwd() == str(cluster.data):
            return process
    return None


def _waiting(cluster: Cluster, action: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.02)
    raise _failure(cluster, action)


def _failure(cluster: Cluster, action: str) -> DatabaseUnreachable:
    lines = cluster.log.read_text(errors="replace").splitlines()[-8:]
    causes = [line for line in lines if any(mark in line for mark in ("FATAL", "PANIC", "error"))] or lines or [""]
    return DatabaseUnreachable(f"The embedded database did not {action}: {causes[-1]}. See {cluster.log}.")
