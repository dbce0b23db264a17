"""Computes a model's suggestions in the background, so that the page never waits for them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tuner._annotate.worklist import Item

_REMEMBERED = 256


@dataclass(frozen=True)
class Suggester:
    """A loaded model."""

    source: str
    """What the page calls it."""
    suggest: Callable[[Path], list[str]]
    """Returns one or more of the project's classes for an image, the likeliest first."""
    warnings: tuple[str, ...] = ()


class Suggestions:
    """Runs a `Suggester` on one image at a time, in a thread of its own.

    If people label faster than the model, it passes over the images for which `is_wanted` is no
    longer true. An image on which it fails gets no suggestion, and `on_failure` gets a message.
    """

    def __init__(
        self,
        suggester: Suggester,
        is_wanted: Callable[[Item], bool],
        on_failure: Callable[[str], None],
    ) -> None:
        self.source = suggester.source
        self._suggest, self._is_wanted, self._on_failure = suggester.suggest, is_wanted, on_failure
        self._pool = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._futures: dict[Item, Future[list[str] | None]] = {}

    def start(self, item: Item) -> Future[list[str] | None]:
        """Return the item's suggestion, finished or not. It is None if the item is passed over."""
        with self._lock:
            future = self._futures.pop(item, None)
            if future is None or (future.done() and future.result() is None):
                future = self._pool.submit(self._compute, item)
            self._futures[item] = future
            if len(self._futures) > _REMEMBERED:
                del self._futures[next(iter(self._futures))]
            return future

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _compute(self, item: Item) -> list[str] | None:
        if not self._is_wanted(item):
            return None
        try:
            return self._suggest(item.path)
        except Exception as error:  # Labelling goes on, whatever happens to the model.
            self._on_failure(f"there is no suggestion for {item.image}: {error}")
            return []
