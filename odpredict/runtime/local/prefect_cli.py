"""Prefect's command line, with a log that does not quote the secret URL of a webhook that answers with an error."""

import logging
import runpy

import httpx


def _hide_url(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], httpx.HTTPStatusError):
        record.msg, record.args = "%s answered %d", (error.request.url.host, error.response.status_code)
        record.exc_info = None
    return True


if __name__ == "__main__":
    logging.getLogger("prefect.server.utilities.messaging.memory").addFilter(_hide_url)
    runpy.run_module("prefect", run_name="__main__")
