"""Loads the model that `--suggest` names: an exported one, or one that reads the class names."""

from pathlib import Path

import numpy as np

from search_spaces.errors import UserError, nearest_hint
from search_spaces.settings import DEFAULT_TEXT_MODEL, HUB_PREFIX
from trainables.data.pictures import decode
from trainables.io.fingerprints import FileDigests
from trainables.models.class_names import embed_classes
from trainables.models.extractor import Extractor
from trainables.models.feature_cache import Extraction
from trainables.models.scorer import open_scorer
from tuner._annotate.suggestions import Suggester
from tuner._backbones.catalogue import BackboneCatalogue
from tuner._backbones.weights import default_weights, fetch_weights
from tuner._datasets.class_texts import read_class_texts
from tuner._datasets.formats.collector import fold, some
from tuner._datasets.projects.project import Project
from tuner._progress import Progress

NAMES = "names"
LOGIT_MARGIN = 2.0
"""From the class names, a class is suggested if its logit is this close to the best class's."""
_MOST_FROM_NAMES = 5


def load_suggester(source: str, project: Project, progress: Progress) -> Suggester:
    """`source` is `names`, an image–text model as `hf:REPO_OR_FOLDER`, or an exported model."""
    if source == NAMES or source.startswith(HUB_PREFIX):
        model = DEFAULT_TEXT_MODEL if source == NAMES else source
        return _from_names(ZeroShot(model, project, progress), project.classes.names)
    path = Path(source).expanduser()
    if not path.is_file():
        hint = nearest_hint(source, [NAMES, *map(str, path.parent.glob("*"))])
        raise UserError(
            f"--suggest {source} is not a file.{hint} Give a model from `tuner export`, or "
            f"`{NAMES}` to suggest from the class names."
        )
    return _from_exported(path, project.classes.names)


def _from_exported(path: Path, classes: tuple[str, ...]) -> Suggester:
    scorer = open_scorer(path)
    model = scorer.model
    if not model.reads_images:
        raise UserError(f"--suggest {path} reads feature tables. Give a model of images.")
    spellings = {fold(name): name for name in classes}
    columns = [column for column, name in enumerate(model.classes) if fold(name) in spellings]
    if not columns:
        raise UserError(
            f"--suggest {path} has none of the project's classes. It has {some(model.classes)}. "
            f"Give another model, or `{NAMES}` to suggest from the class names."
        )
    names = [spellings[fold(model.classes[column])] for column in columns]
    thresholds = np.array(model.thresholds)[columns]

    def suggest(image: Path) -> list[str]:
        pixels = {side: np.stack([decode(image, side)]) for side in model.resolutions}
        scores = scorer.scores(pixels)[0, columns]
        ranked = np.argsort(-scores, kind="stable")
        above = [column for column in ranked if scores[column] > thresholds[column]]
        return [names[column] for column in above or ranked[:1]]

    lacking = sorted(set(classes) - set(names))
    warnings = (f"{path} lacks some classes, and never suggests them: {some(lacking)}.",)
    return Suggester(path.name, suggest, warnings if lacking else ())


class ZeroShot:
    """An image–text model, which compares an image with the names of a project's classes."""

    def __init__(self, model: str, project: Project, progress: Progress) -> None:
        workspace = project.workspace
        digests = FileDigests(workspace.cache)
        catalogue = BackboneCatalogue(workspace.backbones, digests, progress.transfer)
        kind = catalogue.describe(model)
        if not kind.reads_text or not kind.resolution:
            raise UserError(
                f"--suggest {model} is no image-text model, so it cannot read class names. Give "
                f"a SigLIP or CLIP model, or `{NAMES}` for {DEFAULT_TEXT_MODEL}."
            )
        weights = catalogue.weights(model, default_weights(model, ""))
        file = fetch_weights(weights, digests, progress.transfer)
        tokenizer = catalogue.tokenizer_folder(model)
        progress.show("Embedding the class names")
        texts = read_class_texts(project.classes.names, None)
        self._names = embed_classes(kind, file, tokenizer, texts)
        self._resolution = kind.resolution
        extraction = Extraction(model, kind, weights.fingerprint, kind.resolution, "fp32")
        self._extractor = Extractor(extraction, file, gpu=True)

    def logits(self, image: Path) -> np.ndarray:
        """Return a logit for each class, up to a constant: `[C]`."""
        features = self._extractor.extract(decode(image, self._resolution)[None])[0]
        return np.asarray(self._names.scale * self._names.vectors @ features)


def likeliest(logits: np.ndarray, margin: float = LOGIT_MARGIN) -> list[int]:
    """Return the classes whose logit is within `margin` of the best one, the best first."""
    ranked = np.argsort(-logits, kind="stable")[:_MOST_FROM_NAMES]
    return [int(column) for column in ranked if logits[column] >= logits.max() - margin]


def _from_names(model: ZeroShot, classes: tuple[str, ...]) -> Suggester:
    def suggest(image: Path) -> list[str]:
        return [classes[column] for column in likeliest(model.logits(image))]

    return Suggester("the class names", suggest)
