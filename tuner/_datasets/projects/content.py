"""Matches a project's answers to its image files by content, since files get moved and replaced."""

from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from search_spaces.errors import UserError
from trainables.io.files import read_json, write_json
from trainables.io.fingerprints import fingerprint, sha256_of, stamp_of
from tuner._datasets.projects.journal import Entry, History, now
from tuner._datasets.projects.project import Project, images_in
from tuner._datasets.summary import some_of

VERSION = 1


@dataclass(frozen=True)
class Matched:
    """A project and its history, in which each answer names the file that has its content now."""

    project: Project
    history: History
    replaced: dict[str, str]
    """The present digest of each file that has answers for an earlier content only."""
    missing: list[str]
    """The answered images that are nowhere in the folder."""

    def replaced_warnings(self) -> Iterator[str]:
        if self.replaced:
            yield (
                f"images that have changed since they were labelled ({len(self.replaced):,}): "
                f"{some_of(sorted(self.replaced))}. Their answers are set aside, and the page asks "
                "again. If they show the same as before, run `tuner annotate` with --keep-replaced."
            )

    def warnings(self) -> Iterator[str]:
        yield from self.replaced_warnings()
        if self.missing:
            yield (
                f"labelled images that are not in {self.project.image_folder} "
                f"({len(self.missing):,}): {some_of(self.missing)}. Their answers apply again "
                "when they are back, under any name."
            )

    def keep_records(self, mode: str) -> Iterator[Entry]:
        """Yield the journal lines that give the replaced files their earlier answers."""
        last_digests = {answer.image: answer.sha256 or "" for answer in self.history.answers()}
        for image, digest in self.replaced.items():
            id = fingerprint(image, digest, len(self.history.entries))
            earlier = (last_digests[image],)
            yield Entry(id, "keep", "", mode, image, now(), sha256=digest, replaces=earlier)


def match_files(project: Project) -> Matched:
    """Read the journal, and find the file of each answer.

    An answer follows its content to another name. If that content is gone and the name holds
    another, the answer is outdated. If the name is gone too, the answer stays as it is.
    """
    history = project.history()
    kept = [entry for entry in history.entries.values() if entry.kind == "keep"]
    answers = [entry for entry in history.entries.values() if entry.kind == "answer"]
    files = _Digests(project, "digests")
    digests = files.of({answer.image for answer in answers})
    lost = [answer for answer in answers if digests.get(answer.image) != answer.sha256]
    if lost and project.image_folder.is_dir():
        project = replace(project, images=images_in(project.image_folder, project.workspace))
        digests = files.of({*digests, *project.images})
    files.save()

    # Among several copies, one with no answer of its own is the likeliest to be the moved file.
    named = {answer.image for answer in answers}
    in_order = sorted(digests, key=lambda name: (name in named, name), reverse=True)
    name_of = {digests[name]: name for name in in_order}
    successors = {old: record.sha256 for record in kept for old in record.replaces}
    outdated = set()
    for answer in lost:
        versions = _versions(answer.sha256, successors)
        if digests.get(answer.image) in versions:
            history.entries[answer.id] = replace(answer, sha256=digests[answer.image])
        elif found := next((digest for digest in versions if digest in name_of), None):
            history.entries[answer.id] = replace(answer, image=name_of[found], sha256=found)
        elif answer.image in digests:
            outdated.add(answer.id)
    history.outdated = outdated

    labelled = {answer.image for answer in history.final_answers()}
    stale = {answer.image for answer in history.answers() if answer.id in outdated} - labelled
    replaced = {image: digests[image] for image in stale}
    return Matched(project, history, replaced, sorted(labelled - digests.keys()))


def find_moved(project: Project, digests: Set[str], names: Iterable[str]) -> set[str]:
    """Return a file of the project's folder for each of the digests that none of `names` has."""
    files = _Digests(project, "reviewed-digests")
    moved = digests - set(files.of(names).values())
    folder = project.image_folder
    searched = images_in(folder, project.workspace) if moved and folder.is_dir() else ()
    name_of = {digest: name for name, digest in files.of(searched).items()}
    files.save()
    return {name_of[digest] for digest in moved & name_of.keys()}


def _versions(digest: str | None, successors: dict[str, str | None]) -> list[str]:
    """Return the digest, and then those of the edited files that have kept its answers."""
    versions: list[str] = []
    while digest and digest not in versions:
        versions.append(digest)
        digest = successors.get(digest)
    return versions


class _Digests:
    """Hashes a project's files. Each digest is cached until the file's size or time changes."""

    def __init__(self, project: Project, cache_name: str) -> None:
        self._folder = project.image_folder
        self._path = project.workspace.cache / f"{cache_name}-of-{project.name}.json"
        self._cached: dict[str, str] = read_json(self._path, VERSION) or {}
        self._used: dict[str, str] = {}

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """Return the digest of each of the files that can be read."""
        stamps = {}
        for name in names:
            with suppress(OSError):
                stamps[name] = stamp_of([self._folder / name])
        known = self._cached | self._used
        new = [name for name, stamp in stamps.items() if stamp not in known]
        with ThreadPoolExecutor(8) as pool:
            hashed = zip(new, pool.map(self._hash, new), strict=True)
            known |= {stamps[name]: digest for name, digest in hashed if digest}
        self._used |= {stamp: known[stamp] for stamp in stamps.values() if stamp in known}
        return {name: known[stamp] for name, stamp in stamps.items() if stamp in known}

    def save(self) -> None:
        if self._used and self._used != self._cached:
            with suppress(OSError):  # A workspace that is read-only can still be read.
                write_json(self._path, self._used, VERSION)

    def _hash(self, name: str) -> str | None:
        with suppress(UserError):
            return sha256_of(self._folder / name)
        return None
