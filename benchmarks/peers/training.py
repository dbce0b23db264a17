"""One trial, written as in PyTorch's tutorials: a DataLoader, a model, Adam, and a loop."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision import transforms

from trainables.evaluation.metrics import mean_average_precision
from trainables.methods.cardinality_statistics import CardinalityStatistics
from trainables.methods.instance_cardinality import EstimatedCardinality
from trainables.methods.interface import Batch, Context
from trainables.models.backbones import BACKBONES
from trainables.models.features import as_features
from trainables.models.networks import initial_backbone
from trainables.supervision.observed import Supervision
from trainables.training.recipe import Recipe


@dataclass(frozen=True)
class Task:
    """The data and the recipe that all trials of a search share."""

    recipe: Recipe
    sources: Mapping[str, object]
    """For each split, its images, or the file of their cached features."""
    labels: Supervision
    knowledge: Mapping[str, np.ndarray]
    weights: Path | None
    epochs: int
    warmup_epochs: int
    autocast: bool


class Pictures(Dataset):
    """Loads and transforms an image, and returns it with its row number."""

    def __init__(self, pictures, recipe: Recipe, flip: bool) -> None:
        self.pictures = pictures
        self.transform = transforms.Compose(
            [
                transforms.Resize((recipe.resolution, recipe.resolution)),
                *([transforms.RandomHorizontalFlip()] if flip else []),
                transforms.ToTensor(),
                transforms.Normalize(**BACKBONES[recipe.backbone].normalisation),
            ]
        )

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, row: int):
        picture = self.pictures[row]
        image = Image.open(picture) if isinstance(picture, Path) else Image.fromarray(picture)
        return self.transform(image.convert("RGB")), row


class Pooled(nn.Module):
    """Wraps a backbone so that it returns only its pooled features."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return as_features(self.backbone(images)).pooled


class Trial:
    """Trains one configuration with `cs`. If that has `gamma`, `cs_cd` follows the warm-up."""

    def __init__(self, task: Task, config: Mapping[str, float]) -> None:
        torch.manual_seed(config.get("seed", 0))
        self.task = task
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        recipe, labels = task.recipe, task.labels.train
        self.model = nn.Linear(BACKBONES[recipe.backbone].features, labels.shape[1])
        if not recipe.frozen:
            backbone = initial_backbone(BACKBONES[recipe.backbone], task.weights)
            self.model = nn.Sequential(Pooled(backbone), self.model)
        self.optimiser = torch.optim.Adam(self.model.to(self.device).parameters(), recipe.lr)
        self.labels = torch.tensor(labels, device=self.device)
        context = Context(
            {name: torch.tensor([value], device=self.device) for name, value in config.items()},
            {
                name: torch.tensor(value, device=self.device)
                for name, value in task.knowledge.items()
            },
            self.labels,
            trials=1,
        )
        self.warmup_epochs = task.warmup_epochs if "gamma" in config else 0
        self.warmup_loss = CardinalityStatistics(context)
        self.loss = EstimatedCardinality(context) if self.warmup_epochs else self.warmup_loss
        self.loaders = {split: self._loader(split, training=False) for split in task.sources}
        self.shuffled = self._loader("train", training=True)
        self.best = -1.0
        self.best_weights = None

    def epochs(self) -> Iterator[tuple[int, float]]:
        """Train, and after each epoch yield its number and its validation mAP."""
        for epoch in range(1, self.task.epochs + 1):
            loss = self.loss if epoch > self.warmup_epochs else self.warmup_loss
            loss.before_epoch(lambda epoch=epoch: self._predictions("train", epoch))
            self.model.train()
            for inputs, rows in self.shuffled:
                self.optimiser.zero_grad()
                batch = Batch.of(rows.to(self.device), self.labels, epoch)
                loss(self._logits(inputs), batch).sum().backward()
                self.optimiser.step()
            score = self._score("val")
            if epoch > self.warmup_epochs and score > self.best:
                self.best = score
                self.best_weights = copy.deepcopy(self.model.state_dict())
            yield epoch, score

    def test_map(self) -> float:
        """Return the test mAP of the epoch that was best on validation."""
        self.model.load_state_dict(self.best_weights)
        return self._score("test")

    def _loader(self, split: str, training: bool) -> DataLoader:
        recipe, source = self.task.recipe, self.task.sources[split]
        if recipe.frozen:
            features = torch.from_numpy(np.load(source))
            data = TensorDataset(features, torch.arange(len(features)))
        else:
            data = Pictures(source, recipe, training and BACKBONES[recipe.backbone].flips)
        evaluation_batch_size = 256 if recipe.frozen else 32
        batch_size = recipe.batch_size if training else evaluation_batch_size
        # Every core already has a trial, so loading stays in the trial's process.
        return DataLoader(data, batch_size, shuffle=training)

    def _logits(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.task.autocast):
            return self.model(inputs.to(self.device))[None].float()

    @torch.no_grad()
    def _predictions(self, split: str, epoch: int = 0):
        self.model.eval()
        for inputs, rows in self.loaders[split]:
            batch = Batch.of(rows.to(self.device), self.labels, epoch) if split == "train" else None
            yield self._logits(inputs), batch

    def _score(self, split: str) -> float:
        logits = torch.cat([logits[0].cpu() for logits, _ in self._predictions(split)])
        return mean_average_precision(logits.numpy(), getattr(self.task.labels, split))
