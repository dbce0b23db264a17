"""The socket and the web server."""

import errno
import socket

import uvicorn
from starlette.types import ASGIApp

from search_spaces.errors import UserError
from tuner._annotation.access import Access

USUAL_PORT = 8765


def listen(access: Access, wanted: int | None) -> socket.socket:
    """Browsers can connect from here on, and are answered once `serve` runs."""
    if wanted is not None and not 0 <= wanted <= 65535:
        raise UserError(f"--port must be from 0 to 65535, not {wanted}.")
    family = socket.AF_INET6 if access.address.version == 6 else socket.AF_INET
    for port in (USUAL_PORT, 0) if wanted is None else (wanted,):
        try:
            listener = socket.create_server((str(access.address), port), family=family)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise UserError(
                    f"cannot listen on --host {access.address}: {error.strerror}. Give an address "
                    "of this machine."
                ) from error
        else:
            # Connections inherit this. Without it each reply waits 40 ms for an acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise UserError(f"port {wanted} is not free. Name another --port, or leave the flag out.")


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until a signal, which uvicorn raises again once the requests in flight are answered."""
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])
