"""Copies a workspace's results, datasets and MLflow store to the shared storage, and back.

A new workspace starts from that copy. SQLite is not safe on a network file system, so the storage
holds snapshots of MLflow's database, and never the live one.
"""

import filecmp
import tempfile
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from search_spaces.errors import UserError
from trainables.io.files import read_json, write_json
from trainables.io.storage import Entry, Folder, Storage
from tuner._progress import Progress
from tuner._workspace import mlflow_database
from tuner._workspace.locks import MIRROR_LOCK, MLFLOW_LOCK, holding
from tuner._workspace.status import EntryWriter, all_entries
from tuner._workspace.workspace import Workspace

VERSION = 1
_MIRROR_FOLDER = "record"
_COPIED_FOLDERS = (
    *("sweeps", "winners", "backbones", "plugins", "datasets", "annotations"),
    "mlflow/artifacts",
)
_DATABASE = "mlflow/mlflow.db"
_STATE_FILE = ".mirror.json"
"""Holds the workspace's id, and the size and time of each file when it was last copied."""
_SECONDS_BETWEEN_PUSHES = 60


def push(workspace: Workspace, storage: Storage) -> None:
    """Copy to the storage the files that have changed since the last push."""
    mirror, state_path = storage / _MIRROR_FOLDER, workspace.root / _STATE_FILE

    def upload(name: str) -> None:
        with suppress(FileNotFoundError):
            mirror.put(workspace.root / name, name)

    with holding(workspace.locks, [MIRROR_LOCK]), tempfile.TemporaryDirectory() as scratch:
        state = read_json(state_path, VERSION) or {"id": uuid.uuid4().hex, "files": {}}
        set_aside = mlflow_database.set_aside_names(workspace)
        if set(set_aside) - set(state.get("set_aside", ())):
            # The new database may lack runs, so it must not replace the old one's snapshot.
            state |= {"id": uuid.uuid4().hex, "set_aside": set_aside}
        # The snapshot is taken before the files are listed, and is uploaded after them. That way,
        # every artifact that it names is in the storage.
        snapshot = Path(scratch, "db")
        database = _database_stats(workspace)
        database_changed = bool(database) and database != state.get("database")
        has_snapshot = database_changed and _snapshot_database(workspace, snapshot)
        files = _file_stats(workspace)
        changed = [name for name, stats in files.items() if stats != state["files"].get(name)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(upload, changed))
        if has_snapshot:
            # Each workspace uses its own name, so that none overwrites another's database.
            mirror.put(snapshot, f"databases/{state['id']}.db")
        write_json(state_path, {**state, "files": files, "database": database}, VERSION)


@contextmanager
def pushing_every_minute(
    workspace: Workspace,
    storage: Storage | None,
    progress: Progress,
    before_push: Callable[[], None],
) -> Iterator[None]:
    """Push from a thread during the block, and once more after it, if there is a storage."""
    if not storage:
        yield
        return
    stopping = threading.Event()

    def push_until_stopped() -> None:
        while not stopping.wait(_SECONDS_BETWEEN_PUSHES):
            with suppress(Exception):  # The next push copies whatever this one missed.
                before_push()
                push(workspace, storage)

    thread = threading.Thread(target=push_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        try:
            push(workspace, storage)
        except OSError as error:
            progress.note(
                f"Warning: the record was not copied to the shared storage ({error}). "
                "Run the same command again to copy it."
            )


def restore(workspace: Workspace, storage: Storage) -> None:
    """Copy from the storage the files that the workspace lacks. No local file is replaced."""
    mirror = storage / _MIRROR_FOLDER
    entries = mirror.entries()
    missing = _download_missing(workspace, mirror, entries, workspace.root)
    stats = _file_stats(workspace)
    files = {name: stats[name] for name in missing if name in stats}
    state: dict[str, object] = {"id": uuid.uuid4().hex, "files": files}
    snapshot = _largest_snapshot(entries)
    if snapshot and not (workspace.root / _DATABASE).exists():
        mirror.get(snapshot, workspace.root / _DATABASE)
        state["database"] = _database_stats(workspace)
    write_json(workspace.root / _STATE_FILE, state, VERSION)
    # A sweep's status may say that MLflow has all its runs, while an older snapshot lacks some.
    for entry in all_entries(workspace):
        EntryWriter(workspace, entry).mark_unrecorded()


def preview_restore(
    workspace: Workspace, storage: Storage, folders: Iterable[str], target: Path
) -> None:
    """Put in `target` the files that `restore` would add to these folders of the workspace."""
    mirror = storage / _MIRROR_FOLDER
    names = [f"{folder}/{name}" for folder in folders for name in (mirror / folder).names()]
    _download_missing(workspace, mirror, names, target)


def _download_missing(
    workspace: Workspace, mirror: Storage, names: Collection[str], target: Path
) -> list[str]:
    _check_no_conflict(workspace, mirror, names)
    missing = [name for name in names if _should_download(workspace, name)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda name: mirror.get(name, target / name), missing))
    return missing


def _check_no_conflict(workspace: Workspace, mirror: Storage, names: Iterable[str]) -> None:
    """Refuse a storage whose datasets or annotations the next push would overwrite."""
    for name in names:
        local = workspace.root / name
        if not name.startswith(("annotations/", "datasets/")) or not local.is_file():
            continue
        with mirror.reading(name) as remote:
            if not filecmp.cmp(local, remote, shallow=False):
                raise UserError(
                    f"{local} differs from {mirror}/{name}, and one would replace the other. "
                    "Use a new --workspace, or another --storage."
                )


def _should_download(workspace: Workspace, name: str) -> bool:
    in_copied_folder = any(name.startswith(f"{folder}/") for folder in _COPIED_FOLDERS)
    if not in_copied_folder or ".." in Path(name).parts:
        return False
    return not (workspace.root / name).exists()


def _largest_snapshot(entries: Mapping[str, Entry]) -> str | None:
    """Snapshots are never merged, so the largest is taken as the most complete."""
    snapshots = [name for name in entries if name.startswith("databases/") and "/." not in name]
    if not snapshots:
        return None
    return max(snapshots, key=lambda name: (entries[name].size, entries[name].modified))


def _file_stats(workspace: Workspace) -> dict[str, object]:
    """Return the size and the modification time of each file that is copied."""
    return {
        f"{folder}/{name}": asdict(entry)
        for folder in _COPIED_FOLDERS
        for name, entry in Folder(workspace.root / folder).entries().items()
        if not Path(name).name.startswith(".")
    }


def _database_stats(workspace: Workspace) -> list[int]:
    """Return the size and the modification time of MLflow's database and its write-ahead log."""
    numbers = []
    for path in sorted(workspace.root.glob(f"{_DATABASE}*")):
        if path.suffix in (".db", ".db-wal"):
            stat = path.stat()
            numbers += [stat.st_size, stat.st_mtime_ns]
    return numbers


def _snapshot_database(workspace: Workspace, path: Path) -> bool:
    """Copy MLflow's database to `path`, and say whether that copy is intact."""
    with holding(workspace.locks, [MLFLOW_LOCK]):
        mlflow_database.copy_database(mlflow_database.database_path(workspace), path)
    return mlflow_database.find_damage(path) is None
