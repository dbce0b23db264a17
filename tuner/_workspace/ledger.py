"""The ledger: a SQLite index of the finished segments (epochs) and their test scores.

Workers write their results as manifest files, and the ledger only indexes those. Each of its rows
has a checksum. If it is deleted or damaged, it is rebuilt from the manifests.
"""

import json
import math
import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

from search_spaces.errors import UserError
from trainables.io.checksums import DamagedFileError, report_damage, report_damage_once
from trainables.io.files import nearest_existing
from trainables.worker.segments import (
    CHECKPOINT,
    HeldOutScore,
    KnownDataset,
    Manifest,
    Segment,
    is_manifest,
)
from tuner._workspace.locks import holding
from tuner._workspace.sharing import segments_of
from tuner._workspace.sqlite_errors import is_not_the_files_fault
from tuner._workspace.workspace import Workspace

VERSION = 1

# Earlier releases keep other tables, without checksums, in the same file. Those are not read.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries (kind TEXT, key TEXT, record TEXT, crc INTEGER);
PRAGMA user_version = {VERSION};
PRAGMA synchronous = NORMAL;
"""

_Row = tuple[str, str, str]
"""An entry's kind, its key, and its value as JSON.

The kinds are `manifest`, `segment`, `scores` (a segment's `other_scores`), `test` and `dataset`.
"""


class Ledger:
    """Looks up, by key, which segments are finished and which still have a checkpoint.

    Every row is checked once and then kept in memory, so a lookup does not read the file.
    """

    def __init__(self, workspace: Workspace, in_memory: bool = False) -> None:
        """With `in_memory`, nothing is written, so it works on a full disk.

        The ledger of a workspace that does not exist yet is always in memory.
        """
        self.workspace = workspace
        self.folder = segments_of(workspace)
        self.checkpoints: set[str] = set()
        """The keys that had a checkpoint when last checked. If one is gone, its job is retried."""
        self._in_memory = in_memory or not workspace.exists
        self._records: dict[str, dict[str, str]] = defaultdict(dict)
        """The entries' values, by kind and key."""
        self._known: dict[str, Segment] = {}
        self._intact_scores: set[str] = set()
        self._seen_version: object = None
        self._last_row = -math.inf
        self._connect()
        self._repairing(self._check_file)
        self.catch_up()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def catch_up(self) -> None:
        """List the storage, to find the manifests and checkpoints that other commands wrote."""
        self._repairing(self._read_new_rows)
        names = self.folder.storage.names()
        self.checkpoints = {
            name.removesuffix(CHECKPOINT) for name in names if name.endswith(CHECKPOINT)
        }
        self.enter(sorted(filter(is_manifest, names - self._records["manifest"].keys())))

    def catch_up_if_changed(self) -> None:
        """Catch up only if another command has written to the ledger, since listing is slow."""
        seen_version = self._seen_version
        self._repairing(self._read_new_rows)
        if self._seen_version != seen_version:
            self.catch_up()

    def has_checkpoint(self, key: str) -> bool:
        return key in self.checkpoints

    def enter(self, manifests: Sequence[str]) -> None:
        """Read the manifests with these names, and add their content."""
        manifests = [name for name in manifests if name not in self._records["manifest"]]
        if len(manifests) > 1:
            with ThreadPoolExecutor(16) as pool:
                contents = list(pool.map(self._read_manifest, manifests))
        else:
            contents = [self._read_manifest(name) for name in manifests]
        rows = [row for each in zip(manifests, contents, strict=True) for row in _rows_of(*each)]
        for row in rows:
            self._remember(*row)
        self._repairing(lambda: self._insert(rows))

    def segment(self, key: str) -> Segment | None:
        """Return the finished segment with this key, or None if it has not been trained."""
        if key not in self._known:
            record = self._records["segment"].get(key)
            if record is None:
                return None
            scores = json.loads(self._records["scores"].get(key, "[]"))
            self._known[key] = Segment(**json.loads(record), other_scores=scores)
        return self._known[key]

    def has_segments(self) -> bool:
        return bool(self._records["segment"])

    def segments(self) -> Iterator[Segment]:
        return (Segment(**json.loads(record)) for record in self._records["segment"].values())

    def datasets(self) -> list[KnownDataset]:
        return [KnownDataset(**json.loads(record)) for record in self._records["dataset"].values()]

    def test_score(self, key: str) -> HeldOutScore | None:
        """Return the test score with this score key. Only a winner's best epoch has one."""
        record = self._records["test"].get(key)
        return None if record is None else HeldOutScore(**json.loads(record))

    def test_map(self, key: str) -> float | None:
        score = self.test_score(key)
        return score.test_map if score else None

    def has_test_logits(self, key: str) -> bool:
        """Say whether the file of scores with this score key is intact. It is read only once."""
        if key not in self._intact_scores and self.folder.has_scores(key, "test"):
            self._intact_scores.add(key)
        return key in self._intact_scores

    def _remember(self, kind: str, key: str, record: str) -> None:
        """Keep a segment's first result, but the latest test score, since its logits are stored."""
        if kind == "test" or key not in self._records[kind]:
            self._records[kind][key] = record
            if kind == "scores":  # They may be new for a segment of an earlier release.
                self._known.pop(key, None)

    def _read_manifest(self, name: str) -> Manifest:
        try:
            return self.folder.read_manifest(name)
        except DamagedFileError:
            report_damage_once(f"{self.folder.storage}/{name}", "its results are computed again")
            if not self._in_memory:
                self.folder.storage.delete(name)
            return Manifest()

    def _connect(self) -> None:
        path = ":memory:" if self._in_memory else self.workspace.ledger
        self._db = sqlite3.connect(path, timeout=600)
        self._db.text_factory = lambda text: text.decode(errors="replace")
        self._opened_file = self._present_file()

    def _present_file(self) -> int | None:
        """Return the file's inode, which changes when another command replaces the file."""
        with suppress(FileNotFoundError):
            return self.workspace.ledger.stat().st_ino
        return None

    def _check_file(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise UserError(
                f"{self.workspace.ledger} has format {version}, and this tuner reads up to "
                f"{VERSION}. Upgrade tuner, or delete the file, which is then rebuilt."
            )
        if self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise DamagedFileError("the ledger's structure is damaged")
        self._db.executescript(_SCHEMA)

    def _read_new_rows(self) -> None:
        self._seen_version = self._db.execute("PRAGMA data_version").fetchone()
        query = "SELECT rowid, kind, key, record, crc FROM entries WHERE rowid > ? ORDER BY rowid"
        for number, kind, key, record, crc in self._db.execute(query, [self._last_row]).fetchall():
            if crc != _crc((kind, key, record)):
                raise DamagedFileError("a row of the ledger does not match its checksum")
            self._remember(kind, key, record)
            self._last_row = number

    def _insert(self, rows: Sequence[_Row]) -> None:
        with self._db:
            self._db.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?)", [(*row, _crc(row)) for row in rows]
            )

    def _repairing(self, action: Callable[[], None]) -> None:
        """Run an action on the database. If the file is damaged, replace it, and run it again."""
        try:
            action()
        except (sqlite3.DatabaseError, DamagedFileError, UnicodeDecodeError) as error:
            if not self._new_file_would_help(error):
                raise
            self._replace_file()
            action()

    def _new_file_would_help(self, error: Exception) -> bool:
        if self._in_memory or isinstance(error, sqlite3.ProgrammingError):
            return False
        if is_not_the_files_fault(error):
            return False
        paths = self.workspace.root, nearest_existing(self.workspace.ledger)
        return all(os.access(path, os.W_OK) for path in paths)

    def _replace_file(self) -> None:
        with holding(self.workspace.locks, ["ledger"]):
            # Another command may have found the same damage, and made a new file already.
            if self._present_file() == self._opened_file:
                report_damage(self.workspace.ledger, "it is rebuilt from the manifests")
                self.workspace.ledger.unlink()
            self.close()
            self._connect()
            self._db.executescript(_SCHEMA)
        self._last_row = -math.inf
        self._records["manifest"].clear()
        self.catch_up()


def _rows_of(name: str, manifest: Manifest) -> list[_Row]:
    """Return the rows for a manifest's content, and then the one that marks it as entered."""
    rows = []
    for segment in manifest.segments:
        content = dict(vars(segment))
        if scores := content.pop("other_scores"):
            rows.append(("scores", segment.key, json.dumps(scores, separators=(",", ":"))))
        rows.append(("segment", segment.key, json.dumps(content)))
    rows += [("test", each.key, json.dumps(asdict(each))) for each in manifest.tests]
    rows += [("dataset", each.fingerprint, json.dumps(asdict(each))) for each in manifest.datasets]
    return [*rows, ("manifest", name, "")] if rows else []


def _crc(row: _Row) -> int:
    return zlib.crc32("{} {} {}".format(*row).encode())
