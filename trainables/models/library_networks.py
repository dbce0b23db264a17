"""Backbones that timm or transformers builds from a configuration.

Only the libraries' own classes are used. No code is ever taken from a model's repository.
"""

import inspect
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.models.backbones import Backbone
from trainables.models.features import Features, features_of_map
from trainables.models.tensor_files import load_exactly

_UNUSED_WEIGHTS = ("pooler.", "mask_token")


def build_library_network(kind: Backbone, weights: Mapping[str, Tensor] | None) -> nn.Module:
    """`weights` are a checkpoint's tensors. One that is missing or misshapen is a UserError."""
    network = TimmNetwork if kind.library == "timm" else TransformersNetwork
    return network(kind.trunk, kind.config, weights)


def _patches_of(tokens: Tensor) -> Tensor:
    """A transformer's output `[B, n, d]` -> `[B, h, h, d]`, without class and register tokens."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].unflatten(1, (side, side))


def _with_mean_patch(summary: Tensor, patches: Tensor) -> Features:
    """As in DINOv2's linear evaluation."""
    mean = patches.mean(dim=(1, 2), dtype=torch.float32)
    return Features(torch.cat([summary.float(), mean], dim=1), patches)


class TimmNetwork(nn.Module):
    """`config` holds the architecture's `model_args`, and an `img_size` if its input is fixed."""

    def __init__(
        self, name: str, config: Mapping[str, Any], weights: Mapping[str, Tensor] | None
    ) -> None:
        import timm

        super().__init__()
        if not timm.is_model(name):
            raise UserError(f"timm {timm.__version__} has no architecture named {name!r}.")
        arguments = {**config["model_args"], "num_classes": 0}
        self.model = timm.models.model_entrypoint(name)(pretrained=False, **arguments)
        if weights is not None:
            classifier = self.model.pretrained_cfg.get("classifier") or ()
            names = [classifier] if isinstance(classifier, str) else classifier
            prefixes = tuple(f"{name}." for name in names)
            load_exactly(
                self.model, {k: v for k, v in weights.items() if not k.startswith(prefixes)}
            )
        if side := config.get("img_size"):  # It resamples the position embeddings just loaded.
            self.model.set_input_size(img_size=(side, side))

    def forward(self, images: Tensor) -> Features:
        output = self.model.forward_features(images)
        pooled = self.model.forward_head(output, pre_logits=True)
        if output.ndim == 3:
            return _with_mean_patch(pooled, _patches_of(output))
        channels_first = getattr(self.model, "output_fmt", "NCHW") == "NCHW"
        return Features(pooled.float(), output.movedim(1, -1) if channels_first else output)


class TransformersNetwork(nn.Module):
    """Of an image–text model it keeps the image tower, whose pooled features have length 1."""

    def __init__(
        self, model_type: str, config: Mapping[str, Any], weights: Mapping[str, Tensor] | None
    ) -> None:
        super().__init__()
        self.model = transformers_model(model_type, config, weights).train()
        needed = "get_image_features", "get_text_features", "text_model", "logit_scale"
        self.reads_text = all(hasattr(self.model, name) for name in needed)
        if self.reads_text:
            for name in ("text_model", "text_projection", "logit_scale", "logit_bias"):
                if hasattr(self.model, name):
                    delattr(self.model, name)
        accepted = inspect.signature(self.model.forward).parameters
        self._options = {"interpolate_pos_encoding": True}
        if "interpolate_pos_encoding" not in accepted:
            self._options = {}

    def forward(self, images: Tensor) -> Features:
        if self.reads_text:
            return self._embed(images)
        output = self.model(pixel_values=images, **self._options).last_hidden_state
        if output.ndim == 4:
            return features_of_map(output)
        patches = _patches_of(output)
        if output.shape[1] > patches.shape[1] ** 2:
            return _with_mean_patch(output[:, 0], patches)
        return features_of_map(patches.movedim(-1, 1))

    def embed_tokens(self, tokens: Tensor) -> Tensor:
        """Take each token to the space of the texts, as the model does its pooled features."""
        vision, flat = self.model.vision_model, tokens.flatten(0, -2)
        if hasattr(vision, "head"):  # SigLIP pools by attention, here over a sequence of one.
            embedded = vision.head(flat[:, None])
        else:
            embedded = self.model.visual_projection(vision.post_layernorm(flat))
        return nn.functional.normalize(embedded.float(), dim=1).unflatten(0, tokens.shape[:-1])

    def _embed(self, images: Tensor) -> Features:
        output = self.model.get_image_features(pixel_values=images, **self._options)
        embedding = nn.functional.normalize(output.pooler_output.float(), dim=1)
        return Features(embedding, _patches_of(output.last_hidden_state))


def transformers_model(
    model_type: str, config: Mapping[str, Any], weights: Mapping[str, Tensor] | None
) -> Any:
    """The library's base model, in fp32. Without `weights` it is randomly initialised."""
    # By default transformers downloads compiled kernels from the hub, and runs them.
    os.environ["USE_HUB_KERNELS"] = "0"
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if model_type not in transformers.CONFIG_MAPPING:
        raise UserError(
            f"transformers {transformers.__version__} has no architecture named {model_type!r}, "
            "and tuner never runs a repository's own code."
        )
    described = transformers.AutoConfig.for_model(model_type, **without_code(config))
    if weights is None:
        return transformers.AutoModel.from_config(described, trust_remote_code=False).float()
    model_class: Any = transformers.MODEL_MAPPING[type(described)]
    model, loading = model_class.from_pretrained(
        None,
        config=described,
        state_dict=dict(weights),
        dtype=torch.float32,
        use_kernels=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    for name in sorted({*loading["missing_keys"], *(m[0] for m in loading["mismatched_keys"])}):
        if not any(unused in name for unused in _UNUSED_WEIGHTS):
            raise UserError(f"{name} is absent from the file, or has another shape")
    return model


def without_code(config: Mapping[str, Any]) -> dict[str, Any]:
    """A transformers configuration, less the entries that could name code or a path."""
    dropped = "auto_map", "_name_or_path", "quantization_config", "transformers_version"
    return {
        key: without_code(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if key not in dropped and "_implementation" not in key
    }


def load_tokenizer(folder: Path) -> Any:
    """From `tokenizer.json`, which describes a tokenizer as data."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True)
