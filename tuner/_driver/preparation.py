"""Fetching weights, building the caches that jobs read, and putting them where jobs reach them."""

import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trainables.allocator import keeping_freed_memory
from trainables.data.pictures import decode_chunks
from trainables.data.stores import is_whole, write_array, write_jpegs
from trainables.fingerprints import FileDigests, fingerprint
from trainables.hardware import local_hardware
from trainables.models.weights import RANDOM, fetch_weights
from trainables.training.jobs import Inputs, Placement, Recipe
from tuner._driver.progress import Progress
from tuner._planning.materials import Material
from tuner._results import TrainingError
from tuner._wording import last_line
from tuner._workspace.locks import holding
from tuner._workspace.workspace import Workspace

_CHUNKS_UNDER_WAY = 3


class Preparation:
    def __init__(self, workspace: Workspace, placement: Placement, progress: Progress) -> None:
        self._workspace, self._placement, self._progress = workspace, placement, progress
        self._ready: dict[tuple[Recipe, str], Inputs] = {}
        self._weights: dict[tuple[str, str], Path] = {}
        self.workers_are_free = True
        """Once trials hold them all, features have to be computed here."""

    def inputs_for(self, material: Material) -> Inputs:
        asked = material.recipe, material.data.labels_name
        if asked not in self._ready:
            self._ready[asked] = self._prepare(material)
        return self._ready[asked]

    @property
    def count(self) -> int:
        return len(self._ready)

    def forget(self) -> None:
        """Check every file again when it is next needed."""
        self._ready.clear()

    def _prepare(self, material: Material) -> Inputs:
        inputs = material.inputs()
        if not material.recipe.frozen:
            inputs = replace(inputs, weights=self._checked_weights(material))
        if not zipfile.is_zipfile(inputs.supervision):
            material.data.supervision.save(inputs.supervision)
        for split, path in inputs.stores.items():
            rows = len(material.data.splits[split])
            with holding(self._workspace.locks, [path.name], self._progress.waiting):
                if not is_whole(path, rows):
                    self._fetch_store(path)
                if not is_whole(path, rows):
                    self._build_store(material, split, path)
        places = {path: self._shared(path, material) for path in inputs.paths}
        sizes = {place.name: path.stat().st_size for path, place in places.items()}
        return replace(inputs.moved(places.__getitem__), sizes=sizes)

    def _shared(self, path: Path, material: Material) -> Path:
        """What a job calls the file."""
        if not (cache := self._placement.cache):
            return path
        is_ours = path.parent == self._workspace.cache
        name = path.name if is_ours else f"weights-{fingerprint(material.recipe.weights)}"
        if cache.size(name) != path.stat().st_size:
            self._progress.show(f"Copying the caches to {cache}")
            cache.put(path, name)
        return Path(name)

    def _fetch_store(self, path: Path) -> None:
        """An earlier cluster may have left it."""
        if (cache := self._placement.cache) and cache.size(path.name):
            self._progress.show(f"Fetching the caches from {cache}")
            cache.get(path.name, path)

    def _checked_weights(self, material: Material) -> Path | None:
        if material.weights.name == RANDOM:
            return None
        named = material.recipe.backbone, material.recipe.weights
        if named not in self._weights:
            self._progress.show(f"Loading the weights of {material.recipe.backbone}")
            path = fetch_weights(material.weights, FileDigests(self._workspace.cache))
            from trainables.models.loading import initial_backbone

            initial_backbone(material.recipe.backbone, path)
            self._weights[named] = path
        return self._weights[named]

    def _build_store(self, material: Material, split: str, path: Path) -> None:
        recipe, pictures = material.recipe, material.data.splits[split].pictures
        label = f"Caching {'features of ' * recipe.frozen}the {split} images"
        shape = (len(material.data.splits[split]), *material.row_shape())

        def pixels(start: int) -> Iterator[np.ndarray]:
            chunks = decode_chunks(pictures, recipe.resolution, local_hardware().cores, start)
            return self._progress.track(label, chunks, start, len(pictures))

        if material.data.table is not None:
            mean, std = material.data.feature_scale
            rows = material.data.splits[split].own_features()
            write_array(path, shape, np.float32, lambda start: [(rows[start:] - mean) / std])
        elif recipe.source == "jpeg":
            write_jpegs(path, pixels(0))
        elif recipe.source == "raw":
            write_array(path, shape, np.uint8, pixels)
        else:
            remote = self._placement.cache and self.workers_are_free
            features = self._features_on_a_worker if remote else self._features_here
            write_array(path, shape, np.float32, lambda start: features(material, pixels(start)))

    def _features_here(
        self, material: Material, chunks: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        from trainables.data.features import Extractor

        weights = self._checked_weights(material)
        extractor = Extractor(material.recipe, weights, self._placement.gpu)
        with keeping_freed_memory(), closing(extractor):
            yield from map(extractor.extract, chunks)

    def _features_on_a_worker(
        self, material: Material, chunks: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """A cluster's head has the images, and its workers have the GPUs."""
        import ray

        from trainables.ray_adapter import FeatureActor

        path, placement = self._checked_weights(material), self._placement
        weights = {self._shared(path, material).name: path.stat().st_size} if path else {}
        needs: Any = {"num_cpus": placement.threads, "num_gpus": int(placement.gpu)}
        kind: Any = ray.remote(**needs, max_restarts=5, max_task_retries=5)(FeatureActor)
        actor = kind.remote(material.recipe, weights, placement)
        try:
            under_way: deque[Any] = deque()
            for chunk in chunks:
                under_way.append(actor.extract.remote(chunk))
                if len(under_way) == _CHUNKS_UNDER_WAY:
                    yield ray.get(under_way.popleft())
            yield from map(ray.get, under_way)
        except ray.exceptions.RayError as error:
            cause = last_line(str(error))
            raise TrainingError(f"a worker could not compute the features: {cause}") from error
        finally:
            ray.kill(actor)
