"""The web server of the labelling page, and its routes."""

import json
import socket
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from search_spaces.errors import UserError
from trainables.data.pictures import preview
from tuner._annotate.access import Access, AccessMiddleware
from tuner._annotate.messages import HistoryRow
from tuner._annotate.post_body import PostBody
from tuner._annotate.quality import Truth
from tuner._annotate.suggestions import Suggestions
from tuner._annotate.summary import summarise, summary_table
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import Item
from tuner._datasets.formats.collector import fold
from tuner._wording import printable

DEFAULT_PORT = 8765
_STATIC = Path(__file__).with_name("static")
_THUMBNAIL_SIDE = 256
_HISTORY_ROWS = 48


def create_app(
    tasks: TaskQueue,
    access: Access,
    truth: Truth | None = None,
    suggestions: Suggestions | None = None,
) -> Starlette:
    """Build the application that serves the page, its images and its JSON API."""
    worklist = tasks.worklist

    def page(request: Request) -> Response:
        return FileResponse(_STATIC / "index.html")

    def project(request: Request) -> Response:
        source = suggestions.source if suggestions else None
        return _json({"project": worklist.name, "mode": tasks.mode, "suggestions": source})

    def summary(request: Request) -> Response:
        found = summarise(tasks.history(), worklist.classes, truth, worklist.warnings)
        return _json({"table": summary_table(found), "warnings": found.warnings})

    def item_of(request: Request) -> Item:
        if (item := tasks.item(request.path_params["key"])) is None:
            raise HTTPException(404)
        return item

    def image(request: Request) -> Response:
        return _jpeg(tasks.picture(item_of(request)))

    def thumbnail(request: Request) -> Response:
        return _jpeg(preview(item_of(request).path, _THUMBNAIL_SIDE))

    def suggestion(request: Request) -> Response:
        if suggestions is None:
            raise HTTPException(404)
        future = suggestions.start(item_of(request))
        return _json({"labels": future.result() if future.done() else None})

    routes = [
        Route("/", page),
        Route("/api/project", project),
        Route("/api/summary", summary),
        Route("/api/suggestions/{key}", suggestion),
        Route("/images/{key}", image),
        Route("/thumbnails/{key}", thumbnail),
        *_post_routes(tasks),
        Mount("/static", StaticFiles(directory=_STATIC)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(AccessMiddleware, access)])


def _post_routes(tasks: TaskQueue) -> list[Route]:
    def turn(body: PostBody, notice: str = "") -> object:
        return {**asdict(tasks.turn(body.seat, body.with_skipped)), "notice": notice}

    def history(body: PostBody) -> object:
        which, text, offset = body.history_query
        rows = tasks.history_rows(body.seat.person, which)
        if wanted := fold(text):
            rows = [row for row in rows if wanted in _text_of(row)]
        shown = rows[offset : offset + _HISTORY_ROWS]
        return {"rows": [asdict(row) for row in shown], "total": len(rows)}

    def route(name: str, respond: Callable[[PostBody], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                body = PostBody(await request.body(), tasks)
                return _json(await run_in_threadpool(respond, body))
            except OSError as error:
                raise HTTPException(507, f"The server cannot write: {error.strerror}.") from error
            except UserError as error:
                raise HTTPException(410, "The image is gone from its folder.") from error

        return Route(f"/api/{name}", endpoint, methods=["POST"])

    return [
        route("turn", turn),
        route("answer", lambda body: turn(body, tasks.answer(body.seat, body.item, body.answer))),
        route("skip", lambda body: turn(body, tasks.skip(body.seat, body.item, body.skip))),
        route("undo", lambda body: turn(body, tasks.undo(body.seat, body.id, body.undoes))),
        route("history", history),
        route("edit", lambda body: asdict(tasks.task_to_edit(body.seat, body.item))),
        route("leave", lambda body: tasks.leave(body.seat)),
    ]


def _text_of(row: HistoryRow) -> str:
    labels = [label for answer in row.answers for label in answer.labels]
    return fold(" ".join([row.name, row.question or "", *labels]))


def _json(content: object) -> Response:
    # Starlette's JSONResponse fails on a file name that is not valid UTF-8.
    return Response(json.dumps(content), media_type="application/json")


def _jpeg(content: bytes | None) -> Response:
    if content is None:
        raise HTTPException(404)
    return Response(content, media_type="image/jpeg")


def warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def warn_of_unreadable(image: str) -> None:
    warn(f"{image} is missing or corrupt, and is left out.")


def serve(app: ASGIApp, listener: socket.socket) -> NoReturn:
    """Serve until a signal arrives. uvicorn finishes the open requests, then raises it again."""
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
    raise ChildProcessError("the web server stopped unexpectedly")
