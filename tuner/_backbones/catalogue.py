"""Looks up the network and the initial weights that the settings `backbone` and `weights` name.

A backbone is a built-in name, `timm:NAME`, or `hf:` with a hub repository or a local folder.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from search_spaces.errors import UserError, nearest_hint
from search_spaces.settings import HUB_PREFIX, TIMM_PREFIX, Value
from trainables.io.files import read_json, write_json
from trainables.io.fingerprints import FileDigests, fingerprint
from trainables.io.storage_address import install_command
from trainables.methods.interface import Method
from trainables.methods.parts import PLUGIN_PREFIX, Part
from trainables.models.backbones import BACKBONES, RANDOM, Backbone
from trainables.models.class_names import TOKENIZER_FILES
from tuner._backbones.weights import (
    OWN_WEIGHTS,
    Weights,
    commit_of,
    default_weights,
    download_from_hub,
    identify_weights,
    ignore_progress,
)
from tuner._datasets.download.http import ProgressCallback

VERSION = 1
_CONFIG = "config.json"
_PREPROCESSOR = "preprocessor_config.json"
_WEIGHT_FILES = "model.safetensors", "pytorch_model.bin"
_REPOSITORY = re.compile(r"([\w-][\w.-]*/)?[\w-][\w.-]*(@[\w./-]+)?")


@dataclass(frozen=True)
class _Pin:
    """The hub commit that a backbone's name resolved to when the workspace first used it.

    Later commands use the same commit, so that an update on the hub does not change their results.
    """

    repository: str
    revision: str
    files: list[str]
    """The configuration and weight files that were found in that commit."""


class BackboneCatalogue:
    """Describes backbones and identifies their weights.

    A timm or transformers model is examined once, and its description is cached in the workspace.
    `pins` is the folder that stores the hub commit of each such model.
    """

    def __init__(
        self, pins: Path, digests: FileDigests, on_progress: ProgressCallback = ignore_progress
    ) -> None:
        self._pin_folder = pins
        self._digests = digests
        self._on_progress = on_progress
        self._pins: dict[str, _Pin] = {}
        self._described: dict[tuple[str, int | None], Backbone] = {}
        self._weights: dict[tuple[str, str], Weights] = {}

    def describe(self, name: str, resolution: int | None = None) -> Backbone:
        """Return the backbone's description at `resolution`, or at its own if that is None.

        It raises a `UserError` if a timm or transformers model cannot read images of that size.
        """
        if name in BACKBONES:
            return BACKBONES[name]
        if resolution and self.describe(name).resolution == resolution:
            return self.describe(name)
        if (name, resolution) not in self._described:
            self._described[name, resolution] = self._examine(name, resolution)
        return self._described[name, resolution]

    def describe_part(self, part: Part, resolution: int) -> Backbone:
        """Return the description of a plug-in's backbone, which has one trial's values."""
        from tuner._backbones.plugin_backbones import examine_part  # This imports torch.

        if (part.identity, resolution) not in self._described:
            self._described[part.identity, resolution] = examine_part(part, resolution)
        return self._described[part.identity, resolution]

    def of_method(
        self, method: Method, settings: Mapping[str, Value], resolution: int | None = None
    ) -> Backbone:
        """Describe the method's own backbone, or else the one that `settings` name."""
        if part := method.parts.backbone:
            return self.describe_part(part.with_values(settings), int(settings["resolution"]))
        return self.describe(str(settings["backbone"]), resolution)

    def weights(self, backbone: str, name: str) -> Weights:
        """Return the weights that the setting `weights=name` means for this backbone."""
        if name == OWN_WEIGHTS and backbone.startswith(PLUGIN_PREFIX):
            name = RANDOM  # Both mean the weights that the plug-in builds it with.
        if (backbone, name) not in self._weights:
            if name == OWN_WEIGHTS and backbone not in BACKBONES:
                weights = self._own_weights(backbone)
            else:
                weights = identify_weights(backbone, name, self._digests)
            self._weights[backbone, name] = weights
        return self._weights[backbone, name]

    def tokenizer_folder(self, backbone: str) -> Path:
        """Return the folder with an image–text model's tokenizer, downloading it if needed."""
        folder = _local_folder(backbone) or self._download_tokenizer(backbone)
        if not all((folder / name).is_file() for name in TOKENIZER_FILES):
            raise _missing_tokenizer(backbone)
        return folder

    def _download_tokenizer(self, backbone: str) -> Path:
        from huggingface_hub.errors import RemoteEntryNotFoundError

        weights = self.weights(backbone, default_weights(backbone, ""))
        repository = str(weights.hub_repository)
        try:
            paths = [
                download_from_hub(repository, weights.hub_revision, name, self._on_progress)
                for name in TOKENIZER_FILES
            ]
        except RemoteEntryNotFoundError as error:
            raise _missing_tokenizer(backbone) from error
        except Exception as error:  # Each HTTP client raises its own types of error.
            raise _download_error(backbone, error) from error
        return paths[-1].parent

    def _examine(self, name: str, resolution: int | None) -> Backbone:
        """Read a model's description from the cache, or else build the model and measure it."""
        configs = {}
        if name.startswith(HUB_PREFIX):
            configs = {file: self._read_config(name, file) for file in (_CONFIG, _PREPROCESSOR)}
        library_versions = version("timm"), version("transformers")
        key = fingerprint(VERSION, configs or name, resolution, *library_versions)
        cache_file = self._digests.folder / f"backbone-{key}.json"
        if content := read_json(cache_file, VERSION):
            return Backbone.from_json(content)

        self._on_progress(f"Reading the model {name}", 0, None)
        # This imports torch, which a cached description does not need.
        from tuner._backbones.inspection import examine_repository, examine_timm

        try:
            if configs:
                backbone = examine_repository(configs[_CONFIG], configs[_PREPROCESSOR], resolution)
            else:
                backbone = examine_timm(name.removeprefix(TIMM_PREFIX), resolution)
        except UserError as error:
            raise UserError(f"backbone={name}: {error}") from error
        if self._digests.remember:
            write_json(cache_file, asdict(backbone), VERSION)
        return backbone

    def _own_weights(self, backbone: str) -> Weights:
        """Return the weights that come with a timm or transformers model."""
        path = self._weight_file(backbone)
        weights = Weights(OWN_WEIGHTS, self._digests.of([path])[0])
        if _local_folder(backbone):
            return replace(weights, path=path)
        pin = self._pin(backbone)
        return replace(
            weights, hub_repository=pin.repository, hub_revision=pin.revision, hub_file=path.name
        )

    def _weight_file(self, backbone: str) -> Path:
        for name in _WEIGHT_FILES:
            if path := self._model_file(backbone, name):
                return path
        raise UserError(
            f"backbone={backbone} has no {' or '.join(_WEIGHT_FILES)}. tuner reads only weights "
            f"that are in one file: give one with --set weights=FILE, or --set weights={RANDOM}."
        )

    def _read_config(self, backbone: str, name: str) -> dict[str, Any]:
        """Return one of the model's JSON files. Only `config.json` must exist."""
        path = self._model_file(backbone, name)
        if path is None:
            if name == _CONFIG:
                raise UserError(
                    f"backbone={backbone} has no {_CONFIG}. Give the folder that "
                    "`save_pretrained` or timm's `save_for_hf` wrote."
                )
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is not a JSON object ({error}). Restore it.") from error

    def _model_file(self, backbone: str, name: str) -> Path | None:
        """Return a local path to one of the model's files, or None if it has no such file."""
        if folder := _local_folder(backbone):
            return folder / name if (folder / name).is_file() else None
        pin = self._pin(backbone)
        if name not in pin.files:
            return None
        try:
            return download_from_hub(pin.repository, pin.revision, name, self._on_progress)
        except Exception as error:  # Each HTTP client raises its own types of error.
            raise _download_error(backbone, error) from error

    def _pin(self, backbone: str) -> _Pin:
        if backbone not in self._pins:
            path = self._pin_folder / f"{fingerprint(backbone)}.json"
            stored = read_json(path, VERSION)
            self._pins[backbone] = _Pin(**stored) if stored else self._new_pin(backbone)
            if not stored and self._digests.remember:
                write_json(path, asdict(self._pins[backbone]), VERSION)
        return self._pins[backbone]

    def _new_pin(self, backbone: str) -> _Pin:
        """Download the model's files from its latest commit, or from the revision after `@`."""
        from huggingface_hub.errors import RemoteEntryNotFoundError

        repository, _, revision = backbone.partition(":")[2].partition("@")
        if backbone.startswith(TIMM_PREFIX):
            from tuner._backbones.inspection import timm_repository

            repository = timm_repository(repository)
        files = [_CONFIG]
        try:
            config = download_from_hub(repository, revision or None, _CONFIG, self._on_progress)
            commit = commit_of(config)
            # timm keeps the normalisation in config.json, and has no preprocessor file.
            is_timm_model = "pretrained_cfg" in json.loads(config.read_bytes())
            wanted = _WEIGHT_FILES if is_timm_model else (_PREPROCESSOR, *_WEIGHT_FILES)
            for name in wanted:
                try:
                    download_from_hub(repository, commit, name, self._on_progress)
                except RemoteEntryNotFoundError:
                    continue
                files.append(name)
                if name in _WEIGHT_FILES:
                    break
        except Exception as error:  # Each HTTP client raises its own types of error.
            raise _download_error(backbone, error) from error
        return _Pin(repository, commit, files)


def _local_folder(backbone: str) -> Path | None:
    """Return the folder that `hf:FOLDER` names, or None for any other backbone.

    A folder takes precedence over a hub repository of the same name.
    """
    if not backbone.startswith(HUB_PREFIX):
        return None
    name = backbone.removeprefix(HUB_PREFIX)
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder.absolute()
    if _REPOSITORY.fullmatch(name):
        return None
    hint = nearest_hint(name, map(str, folder.parent.glob("*/")))
    raise UserError(
        f"backbone={backbone} is neither a folder nor a name such as OWNER/MODEL.{hint}"
    )


def _missing_tokenizer(backbone: str) -> UserError:
    """Explain how to convert a tokenizer that ships in another format, such as SentencePiece's."""
    return UserError(
        f"{backbone} needs {' and '.join(TOKENIZER_FILES)} to read class names. Save the model in "
        "a folder, write those files there with transformers' "
        "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER), and use hf:FOLDER. "
        "Converting a SentencePiece tokenizer needs more packages:\n  "
        f"{install_command('sentencepiece', 'protobuf')}"
    )


def _download_error(backbone: str, error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return UserError(
        f"cannot download backbone={backbone} ({cause}). Check the name, or fetch the model "
        "elsewhere and pass --set backbone=hf:FOLDER."
    )
