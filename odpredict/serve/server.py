"""Running the HTTP service."""

import socket

import uvicorn

from odpredict.errors import OdpredictError
from odpredict.serve.app import create_app
from odpredict.site import Site


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror.partition(" (")[0] if error.strerror else error
        raise OdpredictError(f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or a reply's body waits 40 ms for an ACK
    return listener


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(site: Site, token: str) -> uvicorn.Server:
    """It keeps no access log, since a link may hold the token."""
    logging = {"access_log": False, "log_level": "warning"}
    timeouts = {"timeout_keep_alive": 30, "timeout_graceful_shutdown": 3}
    return uvicorn.Server(uvicorn.Config(create_app(site, token), ws="none", **logging, **timeouts))  # type: ignore[arg-type]
