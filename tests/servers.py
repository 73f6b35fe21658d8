"""Real S3 and SFTP servers on loopback: MinIO, and AsyncSSH's."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pytest
import requests

USER, PASSWORD = "agency", "only-for-these-tests"
folder_numbers = itertools.count()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """Its address."""
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    folder = tmp_path_factory.mktemp("minio")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    environment |= {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_CI_CD": "1"}
    command = ["minio", "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=environment) as server, requests.Session() as session:
        session.trust_env = False
        try:
            for _ in range(1200):
                assert server.poll() is None
                with suppress(requests.ConnectionError):
                    if session.get(f"http://{address}/minio/health/cluster").ok:
                        break
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            server.kill()


@pytest.fixture
def s3_url(minio, monkeypatch):
    """A folder in a new bucket. The client is kept from the shell's credentials and from a cloud's metadata."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    given = {"ENDPOINT_URL": minio, "ACCESS_KEY_ID": USER, "SECRET_ACCESS_KEY": PASSWORD, "DEFAULT_REGION": "us-east-1"}
    given |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in given.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bucket = f"bucket-{next(folder_numbers)}"
    files = fsspec.filesystem("s3", skip_instance_cache=True)
    assert files.s3.meta.endpoint_url == minio
    files.mkdir(bucket)
    return f"s3://{bucket}/metro"


@dataclass
class SftpServer:
    port: int
    root: Path
    public_key: str


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    import asyncssh

    class OneUser(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == (USER, PASSWORD)

    root, key = tmp_path_factory.mktemp("sftp"), asyncssh.generate_private_key("ssh-ed25519")

    async def listen():
        def files(channel):
            return asyncssh.SFTPServer(channel, chroot=bytes(root))

        return await asyncssh.listen("127.0.0.1", 0, server_factory=OneUser, server_host_keys=[key], sftp_factory=files)

    async def close():
        server.close()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield SftpServer(server.get_port(), root, key.export_public_key().decode())
    asyncio.run_coroutine_threadsafe(close(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def sftp_url(sftp_server, monkeypatch, tmp_path):
    """A new folder. The client is kept from the shell's keys."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(fsspec.config, "conf", {})
    fsspec.config.set_conf_env(fsspec.config.conf, {"FSSPEC_SFTP_PASSWORD": PASSWORD})  # as its import does
    return f"sftp://{USER}@127.0.0.1:{sftp_server.port}/folder-{next(folder_numbers)}"


@pytest.fixture(params=["s3_url", "sftp_url"])
def remote_url(request):
    return request.getfixturevalue(request.param)
