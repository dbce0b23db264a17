"""Gives the user's recorded files their places in a bundle, and lists those that it lacks."""

import base64
import itertools
import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

import yaml

from search_spaces.settings import HUB_PREFIX
from tuner._tracking.schema import PATH_SETTINGS, PluginJson, SourcesJson, StudyFileJson

_AGAIN = (
    "Its record is from an earlier release of tuner, which kept no copy. To add it, run the "
    "original command again, which trains nothing if the file is unchanged, and make a new bundle."
)
_OWN_NAMES = re.compile(
    r"README\.md|(report|reproduce|bundle|trials|curves)\.\w+|tables|figures|data|files|studies"
    r"|plugins|reproduced"
)
"""The files and folders of the bundle itself."""


class Inputs:
    """The study files, plug-ins and other files that a bundle's commands read."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        """Each file by its path in the bundle."""
        self.missing: dict[str, str] = {}
        """For each path that a command reads and the bundle lacks, what the file is and why."""
        self.places: dict[str, str] = {}
        """The place in the bundle of each path that a setting or a plug-in names."""
        self._origins: dict[str, object] = {}

    def setting(self, key: str, value: str, sources: SourcesJson | None) -> str:
        """Return a setting's value, with its place in the bundle if the value is a local path."""
        name = value.removeprefix(HUB_PREFIX)
        if key not in PATH_SETTINGS:
            return value
        if sources and name in sources["files"]:
            place = self.file(name, sources["files"][name], PATH_SETTINGS[key])
        elif _looks_like_a_path(key, value):
            place = self.file(name, None, PATH_SETTINGS[key])
            if key == "class_texts" and not sources:
                self.missing[place] = f"It holds {PATH_SETTINGS[key]}. {_AGAIN}"
        else:
            return value
        return value.removesuffix(name) + place

    def file(self, name: str, content: str | None, what: str) -> str:
        """Place a file that a command names. One without a folder keeps its name."""
        base = PurePosixPath(name).name or "model"
        origin = (name, content)
        keeps_name = name == base and not _OWN_NAMES.fullmatch(name)
        if keeps_name and self._origins.get(name, origin) == origin:
            place = name
            self._origins[name] = origin
        else:
            place = f"{self._folder('files', {base: origin})}/{base}"
        self.places.setdefault(name, place)
        self._store(place, content, what)
        return place

    def plugin(self, plugin: PluginJson) -> str:
        """Place a plug-in's files, and return the value of `--plugin`."""
        folder = self._folder("plugins", plugin["files"])
        for name, content in plugin["files"].items():
            self._store(f"{folder}/{name}", content, "data that a plug-in reads")
        return f"{folder}/{plugin['entry']}"

    def unrecorded_plugin(self, given: str) -> str:
        """Return where the reviewer must put a plug-in whose source the record lacks."""
        is_module = "/" not in given and not given.endswith(".py")
        place = given if is_module else f"plugins/{PurePosixPath(given).name}"
        self.missing[place] = f"It is the source of a plug-in. {_AGAIN}"
        return place

    def study_file(self, given: str, sources: SourcesJson | None) -> str:
        """Place a study file under its own name, which may be the name of the study."""
        name = PurePosixPath(given).name
        if not (sources and "study_file" in sources):
            self.missing[f"studies/{name}"] = f"It is the study file. {_AGAIN}"
            return f"studies/{name}"
        text = self._with_places(sources["study_file"], sources)
        place = f"{self._folder('studies', {name: text})}/{name}"
        self.contents[place] = text.encode()
        return place

    def _with_places(self, file: StudyFileJson, sources: SourcesJson) -> str:
        """Return the file's text, with each local path replaced by its place in the bundle."""
        replacements = {
            written: self.setting(key, resolved, sources)
            for written, (key, resolved) in file["paths"].items()
        }
        text = file["text"]
        scalars = [token for token in yaml.scan(text) if isinstance(token, yaml.ScalarToken)]
        for token in reversed(scalars):
            written = token.value.strip()
            if replacements.get(written, written) != written:
                quoted = json.dumps(replacements[written], ensure_ascii=False)
                ending = "\n" if token.style in ("|", ">") else ""
                text = (
                    text[: token.start_mark.index] + quoted + ending + text[token.end_mark.index :]
                )
        return text

    def _folder(self, stem: str, files: Mapping[str, object]) -> str:
        """Return the first of `stem`, `stem-2`… in which no other file has any of these names."""
        folders = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))

        def is_free(folder: str) -> bool:
            paths = ((f"{folder}/{name}", origin) for name, origin in files.items())
            return all(self._origins.get(path, origin) == origin for path, origin in paths)

        folder = next(filter(is_free, folders))
        self._origins |= {f"{folder}/{name}": origin for name, origin in files.items()}
        return folder

    def _store(self, place: str, content: str | None, what: str) -> None:
        if content is None:
            self.missing.setdefault(place, f"It holds {what}, and is too large for the record.")
        else:
            self.contents[place] = base64.b64decode(content)


def _looks_like_a_path(key: str, value: str) -> bool:
    """Tell a path from a name, for a record that does not say which it is."""
    if key == "class_texts":
        return True
    if key == "weights":
        return "/" in value or "." in value
    folder = value.removeprefix(HUB_PREFIX)
    is_local = folder.startswith(("/", "~", ".")) or folder.count("/") > 1
    return value.startswith(HUB_PREFIX) and is_local
