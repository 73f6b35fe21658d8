"""Failures that a user can act on. Each message is one line: what was found, and what to do next."""

from collections.abc import Sequence


class OdpredictError(Exception):
    """Commands print these without a traceback, and flows do not retry them."""


class SettingsError(OdpredictError):
    pass


class InputError(OdpredictError):
    """A file, time, name or id that cannot be used."""


class BadParameter(InputError):
    """One of a request's parameters, by the name that the read API gives it."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class UnknownView(InputError):
    pass


class DatabaseUnreachable(OdpredictError):
    """The one failure that is worth a retry."""


class SchemaMismatch(OdpredictError):
    pass


class WrongSite(OdpredictError):
    pass


class TooLittleHistory(OdpredictError):
    pass


def first_line(error: Exception) -> str:
    """Later lines of a database error quote its rows."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def first_few(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
