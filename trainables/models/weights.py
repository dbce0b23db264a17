"""Initial weights: which ones, their fingerprint, and fetching them."""

from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import UserError, nearest_hint
from trainables.fingerprints import FileDigests
from trainables.models.backbones import BACKBONES

RANDOM = "random"
ONE_LABEL = "one-label"
"""A feature table's initial head: random, with outputs that sum to about 1."""
_FILE = "model.safetensors"
_OPEN_CLIP = "timm/vit_base_patch16_clip_224.laion2b_ft_in1k"


@dataclass(frozen=True)
class Weights:
    name: str
    fingerprint: str
    """The file's SHA-256, or as much of it as its publisher gives. Known before any download.

    For a file whose hash we do not know, it is the repository's name.
    """
    url: str | None = None
    hub_repository: str | None = None
    hub_revision: str | None = None
    path: Path | None = None


def _torchvision(backbone: str, digest: str) -> Weights:
    url = f"https://download.pytorch.org/models/{backbone}-{digest}.pth"
    return Weights("imagenet1k_v1", digest, url=url)


def _timm(backbone: str, revision: str, digest: str) -> Weights:
    repository = f"timm/{backbone}.a1_in1k"
    return Weights("a1_in1k", digest, hub_repository=repository, hub_revision=revision)


PRETRAINED = {
    "resnet18": (
        _torchvision("resnet18", "f37072fd"),
        _timm(
            "resnet18",
            "491b427b45c94c7fb0e78b5474cc919aff584bbf",
            "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        ),
    ),
    "resnet50": (
        _torchvision("resnet50", "0676ba61"),
        _timm(
            "resnet50",
            "767268603ca0cb0bfe326fa87277f19c419566ef",
            "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ),
    ),
    "vit": (
        Weights(
            "in21k_ft_in1k",
            "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
            hub_repository="google/vit-base-patch16-224",
            hub_revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        ),
    ),
    "vit_clip": (Weights("laion2b_ft_in1k", _OPEN_CLIP, hub_repository=_OPEN_CLIP),),
    "dinov2_small": (
        Weights(
            "lvd142m",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            hub_repository="facebook/dinov2-small",
            hub_revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        ),
    ),
}


def _named(backbone: str) -> dict[str, Weights]:
    pretrained = PRETRAINED.get(BACKBONES[backbone].trunk, ()) if backbone in BACKBONES else ()
    return {weights.name: weights for weights in (*pretrained, Weights(RANDOM, RANDOM))}


def usual_weights(backbone: str, preferred: str) -> str:
    """Random only for a backbone that has no pretrained ones."""
    named = _named(backbone)
    return preferred if preferred in named else next(iter(named))


def identify_weights(backbone: str, name: str, digests: FileDigests) -> Weights:
    named = _named(backbone)
    if name in named:
        return named[name]
    path = Path(name).expanduser()
    if not path.is_file():
        raise UserError(
            f"weights={name} is not a file, nor one of {backbone}'s named weights "
            f"({', '.join(named)}).{nearest_hint(name, named)}"
        )
    return Weights(name, digests.of([path.absolute()])[0], path=path.absolute())


def fetch_weights(weights: Weights, digests: FileDigests) -> Path:
    """A local file with these pretrained weights."""
    if weights.path:
        return weights.path
    try:
        path = _from_url(weights.url, weights.fingerprint) if weights.url else _from_hub(weights)
    except Exception as error:  # Each HTTP client has errors of its own.
        raise UserError(
            f"cannot download the weights {weights.name} from "
            f"{weights.url or weights.hub_repository} ({error}). "
            "Fetch the file elsewhere and pass --set weights=FILE."
        ) from error
    has_hash = weights.fingerprint != weights.hub_repository
    if has_hash and not digests.of([path])[0].startswith(weights.fingerprint):
        raise UserError(f"{path} fails its checksum. Delete it, and run the command again.")
    return path


def downloaded(weights: Weights) -> bool:
    if weights.url:
        return _place_of(weights.url).exists()
    from huggingface_hub import try_to_load_from_cache

    repository = str(weights.hub_repository)
    return isinstance(try_to_load_from_cache(repository, _FILE, revision=weights.hub_revision), str)


def _place_of(url: str) -> Path:
    import torch.hub

    return Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])


def _from_url(url: str, digest: str) -> Path:
    import torch.hub

    path = _place_of(url)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=digest, progress=False)
    return path


def _from_hub(weights: Weights) -> Path:
    from huggingface_hub import hf_hub_download

    repository = str(weights.hub_repository)
    return Path(hf_hub_download(repository, _FILE, revision=weights.hub_revision))
