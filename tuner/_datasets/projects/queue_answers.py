"""Reads the journal of a review queue into the final answers about each image."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from tuner._datasets.projects.journal import FILE, Entry, read_history


@dataclass(frozen=True)
class ImageAnswer:
    """What people said about one image. A class in none of the sets was not asked about."""

    present: frozenset[str]
    absent: frozenset[str]
    unknown: frozenset[str]
    """The classes that a person was not sure of, or that two people disagree on."""
    sha256: str | None
    """The digest of the file that was shown."""
    at: str
    """The time of the last answer."""
    earlier: tuple["ImageAnswer", ...] = ()
    """The answers about other files that had this name before. They may have another name now."""

    @property
    def by_content(self) -> tuple["ImageAnswer", ...]:
        return *self.earlier, self


def read_queue_answers(folder: Path) -> dict[str, ImageAnswer]:
    """Return the answers in the folder's journal, by image. The journal may not exist yet."""
    by_image: dict[str, list[Entry]] = defaultdict(list)
    for answer in read_history(folder / FILE).final_answers():
        by_image[answer.image].append(answer)
    return {image: _of_each_content(answers) for image, answers in by_image.items()}


def _of_each_content(answers: list[Entry]) -> ImageAnswer:
    by_digest: dict[str | None, list[Entry]] = defaultdict(list)
    for answer in answers:
        by_digest[answer.sha256].append(answer)
    latest = _combine(by_digest.pop(answers[-1].sha256))
    return replace(latest, earlier=tuple(map(_combine, by_digest.values())))


def _combine(answers: list[Entry]) -> ImageAnswer:
    """The last question about a class decides it, unless its answers contradict each other."""
    last = answers[-1]
    votes: dict[tuple[str | None, str], set[bool]] = defaultdict(set)
    verdicts: dict[str, set[bool]] = {}
    for answer in answers:
        said = dict.fromkeys(answer.labels, True) | dict.fromkeys(answer.absent, False)
        for name, is_present in said.items():
            votes[answer.question, name].add(is_present)
        for name in [answer.question] if answer.question else said:
            verdicts[name] = votes[answer.question, name]
    present = frozenset(name for name, verdict in verdicts.items() if verdict == {True})
    absent = frozenset(name for name, verdict in verdicts.items() if verdict == {False})
    unknown = frozenset(verdicts) - present - absent
    return ImageAnswer(present, absent, unknown, last.sha256, last.at)
