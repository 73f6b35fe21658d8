"""Files on S3, on an SFTP server, or in any other store that fsspec knows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from odpredict.errors import OdpredictError, SettingsError, first_line
from odpredict.settings.locations import without_password

TIMEOUT_SECONDS = 30


class RemoteFailed(OdpredictError):
    pass


class Remote(NamedTuple):
    files: Any  # an fsspec file system
    path: str

    @property
    def is_s3(self) -> bool:
        return "s3" in self.files.protocol

    @property
    def is_sftp(self) -> bool:
        return "sftp" in self.files.protocol


@contextmanager
def connected(url: str) -> Iterator[Remote]:
    from fsspec import url_to_fs

    with failures_explained(url):
        try:
            is_sftp = urlsplit(without_password(url)).scheme in ("sftp", "ssh")
            remote = Remote(*url_to_fs(url, skip_instance_cache=True, **(_sftp_options() if is_sftp else {})))
        except ImportError as error:
            raise SettingsError(
                f"{url} cannot be opened: {first_line(error)}. For S3 and SFTP, install the extras [s3,sftp]."
            ) from None
        except ValueError as error:  # the URL is not repeated, as it may hold a password
            raise SettingsError(f"A URL cannot be opened: {first_line(error)}.") from None
    if is_sftp:
        remote.files.ftp.get_channel().settimeout(TIMEOUT_SECONDS)
    with closing(remote.files.client) if is_sftp else nullcontext():
        yield remote


@contextmanager
def failures_explained(url: str) -> Iterator[None]:
    """Each store's client has errors of its own, with no common base."""
    try:
        yield
    except OdpredictError:
        raise
    except Exception as error:
        raise RemoteFailed(
            f"{url} failed with {type(error).__name__}: {first_line(error)}. Check the URL, the server, "
            "and the credentials in the environment."
        ) from None


def _sftp_options() -> dict[str, Any]:
    import paramiko

    class CheckKnownHosts(paramiko.MissingHostKeyPolicy):
        """fsspec reads no known_hosts, and would send the password to any server that answers."""

        def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
            path = Path.home() / ".ssh" / "known_hosts"
            known = paramiko.HostKeys(str(path) if path.exists() else None)
            if known.lookup(hostname) and not known.check(hostname, key):
                raise RemoteFailed(
                    f"The {key.get_name()} key of {hostname} is not the one in {path}. "
                    "If the server's key was changed, update that file with ssh-keyscan."
                )

    return {"timeout": TIMEOUT_SECONDS, "host_key_policy": CheckKnownHosts()}
