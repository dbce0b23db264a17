"""Builds a trial's model and augmentations, from the built-in parts or from a plug-in's."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from search_spaces.settings import FIRST_RELEASE_HEAD_INIT, Value
from trainables.data.stores import Store
from trainables.methods.parts import Part
from trainables.models.backbones import ONE_LABEL
from trainables.models.heads import Classifier
from trainables.models.ml_decoder import MlDecoder
from trainables.models.networks import Encoder, initial_backbone
from trainables.training.recipe import Setup

BatchTransform = Callable[[Tensor], Tensor]


def build_model(
    setup: Setup, members: Sequence[Mapping[str, Value]], train: Store, classes: int
) -> Classifier:
    """Build the model of a pack. `members` has the parameters of each trial's loss."""
    recipe, head = setup.recipe, setup.parts.head
    is_table = recipe.weights == ONE_LABEL
    random_init = recipe.head_init == FIRST_RELEASE_HEAD_INIT
    encoder = None
    if recipe.frozen:
        width = train[np.arange(1)].shape[-1]
    else:
        kind = setup.backbone
        backbone = initial_backbone(kind, setup.inputs.weights)
        encoder = Encoder(kind, backbone, recipe.precision, recipe.head)
        width = kind.feature_width(recipe.head)
        if kind.decoder:
            head = Part(partial(MlDecoder, size=kind.decoder, precision=recipe.precision))
    # A feature table is already standardised in its store.
    keeps_scale = random_init or is_table or setup.loss.head_solver == "none"
    model = Classifier(
        encoder,
        width,
        classes,
        trials=len(members),
        boost=setup.loss.boost(members[0]),
        head=recipe.head,
        standardise=recipe.frozen and not keeps_scale,
        decoder=head(width, classes) if head else None,
    )
    if is_table and random_init:
        model.expect_one_label()
    return model


def build_augmentations(
    setup: Setup, with_strong_view: bool
) -> tuple[BatchTransform | None, BatchTransform | None]:
    """Return what augments each batch after its flips, and what makes a second view of it."""
    part = setup.parts.augmentation
    if not (part or with_strong_view or setup.recipe.augmentation == "strong"):
        return None, None
    # torchvision is slow to import.
    from trainables.training.augmentation import augment, strong_augmentation, strong_view

    if not part and setup.recipe.augmentation == "strong":
        part = Part(strong_augmentation)
    first = partial(augment, part(resolution=setup.recipe.resolution)) if part else None
    return first, partial(augment, strong_view()) if with_strong_view else None
