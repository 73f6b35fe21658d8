"""A setting that names a folder, on this machine or elsewhere."""

from typing import Annotated

from pydantic import AfterValidator


def is_url(location: str) -> bool:
    return "://" in location


def without_password(location: str) -> str:
    credentials, at, _ = location.partition("://")[2].partition("/")[0].rpartition("@")
    if at and ":" in credentials:
        raise ValueError("the URL holds a password. Give it in the environment, such as FSSPEC_SFTP_PASSWORD")
    return location


# A folder, relative to the site's, or an fsspec URL.
Location = Annotated[str, AfterValidator(without_password)]
