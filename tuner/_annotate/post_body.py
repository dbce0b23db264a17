"""Validates what the labelling page sends, so that no bad value reaches the journal."""

import json
import re
from typing import Any

from starlette.exceptions import HTTPException

from tuner._annotate.assignments import Seat
from tuner._annotate.messages import Reply
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.views import HISTORY_LISTS
from tuner._annotate.worklist import Item
from tuner._datasets.formats.collector import tidy
from tuner._datasets.projects.journal import REVIEW

_MAX_TEXT_LENGTH = 64
_MAX_SECONDS = 86_400
_SHA256 = re.compile(r"[0-9a-f]{64}")


class PostBody:
    """The JSON body of a POST. Each property checks its fields, and raises `HTTPException`."""

    def __init__(self, body: bytes, tasks: TaskQueue) -> None:
        try:
            content = json.loads(body)
        except (ValueError, RecursionError):
            content = None
        _require(isinstance(content, dict), "Send a JSON object.")
        self._content: dict[str, Any] = content
        self._tasks = tasks
        if (content.get("project"), content.get("mode")) != (tasks.worklist.name, tasks.mode):
            raise HTTPException(409, "The server now has another project or mode. Reload the page.")

    @property
    def seat(self) -> Seat:
        return Seat(self._text("person", "A name"), self._optional_text("tab") or "")

    @property
    def id(self) -> str:
        return self._text("id", "An id")

    @property
    def undoes(self) -> str | None:
        return self._optional_text("undoes")

    @property
    def with_skipped(self) -> bool:
        return self._content.get("with_skipped") is True

    @property
    def item(self) -> Item:
        item = self._tasks.item(str(self._content.get("image")))
        if item is None:
            raise HTTPException(409, "The server no longer has this image. Reload the page.")
        return item

    @property
    def history_query(self) -> tuple[str, str, int]:
        """Which list to show, the text that its rows must contain, and how many rows to pass."""
        which = self._content.get("list", HISTORY_LISTS[0])
        _require(which in HISTORY_LISTS, f"list must be one of {', '.join(HISTORY_LISTS)}.")
        text, offset = self._content.get("text", ""), self._content.get("offset", 0)
        _require(isinstance(text, str), "text must be a string.")
        _require(type(offset) is int and offset >= 0, "offset must be 0 or more.")
        return which, text, offset

    @property
    def skip(self) -> Reply:
        return Reply(self.id, self._seconds(), suggested=self._classes("suggested", []))

    @property
    def answer(self) -> Reply:
        labels, question = self._classes("labels", ""), self.item.question
        takes_several = self._tasks.mode in ("ipa", REVIEW)
        _require(len(labels) < 2 or takes_several, "This mode takes one label.")
        _require(not question or set(labels) <= {question}, "labels may name only the question.")
        unsure = self._content.get("unsure") is True
        _require(not unsure or (bool(question) and not labels), "unsure is for a question.")
        replaces = self._content.get("replaces", [])
        _require(isinstance(replaces, list), "replaces must be a list of ids.")
        digest = self._optional_text("sha256")
        _require(not digest or bool(_SHA256.fullmatch(digest)), "sha256 must be the task's.")
        return Reply(
            id=self.id,
            seconds=self._seconds(),
            labels=labels,
            count=self._count(labels),
            unsure=unsure,
            replaces=tuple(map(str, replaces)),
            suggested=self._classes("suggested", []),
            sha256=digest,
            class_list=self._optional_text("class_list"),
        )

    def _seconds(self) -> float:
        seconds = self._content.get("seconds", -1)
        is_valid = type(seconds) in (int, float) and 0 <= seconds <= _MAX_SECONDS
        _require(is_valid, f"seconds must be from 0 to {_MAX_SECONDS}.")
        return round(float(seconds), 3)

    def _classes(self, key: str, default: object) -> tuple[str, ...]:
        given = self._content.get(key, default)
        _require(isinstance(given, list), f"{key} must be a list.")
        names = tuple(name for name in self._tasks.worklist.classes.names if name in given)
        _require(len(names) == len(given), f"{key} must name the project's classes, each once.")
        return names

    def _count(self, labels: tuple[str, ...]) -> int | None:
        if self._tasks.mode != "count":
            return None
        if not labels:
            return 0
        count = self._content.get("count", 0)
        most = len(self._tasks.worklist.classes.names)
        _require(type(count) is int and 1 <= count <= most, f"count must be from 1 to {most}.")
        return int(count)

    def _optional_text(self, key: str) -> str | None:
        return None if self._content.get(key) is None else self._text(key, key)

    def _text(self, key: str, what: str) -> str:
        given = self._content.get(key)
        text = tidy(given) if isinstance(given, str) else ""
        # Persian and Indic names contain zero-width joiners, which `isprintable` would reject.
        is_plain = text.replace("\u200c", "").replace("\u200d", "").isprintable()
        problem = f"{what} must have 1 to {_MAX_TEXT_LENGTH} printable characters."
        _require(0 < len(text) <= _MAX_TEXT_LENGTH and is_plain, problem)
        return text


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise HTTPException(400, problem)
