"""The web server."""

import socket

import uvicorn
from starlette.types import ASGIApp

USUAL_PORT = 8765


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
