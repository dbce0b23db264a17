"""The built-in vision transformers. They are apart because timm takes seconds to import."""

from functools import partial
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from trainables.models.features import Features

_TRANSFORMER_ARGUMENTS: dict[str, dict[str, Any]] = {
    "vit": {},
    "vit_clip": {"pre_norm": True, "norm_layer": partial(nn.LayerNorm, eps=1e-5)},
    "dinov2_small": {
        "img_size": 518,
        "patch_size": 14,
        "embed_dim": 384,
        "num_heads": 6,
        "init_values": 1e-5,
    },
    "dinov2_base": {"img_size": 518, "patch_size": 14, "init_values": 1e-5},
    "tiny_vit": {
        "img_size": 32,
        "patch_size": 4,
        "embed_dim": 64,
        "num_heads": 2,
        "depth": 1,
        "mlp_ratio": 1,
    },
}
"""How each transformer differs from timm's default, which is ViT-B/16."""


class Transformer(VisionTransformer):
    """A vision transformer that turns normalised images of any size into `Features`.

    The pooled features are the class token. DINOv2 and `tiny_vit` append the mean patch token.
    """

    def __init__(self, name: str) -> None:
        super().__init__(
            num_classes=0,
            dynamic_img_size=True,
            dynamic_img_pad=True,
            **_TRANSFORMER_ARGUMENTS[name],
        )
        self._appends_mean_patch = name in ("dinov2_small", "dinov2_base", "tiny_vit")

    def forward(self, images: Tensor) -> Features:  # type: ignore[override]
        assert self.cls_token is not None
        patches = self.patch_embed(images)  # [B, h, w, D]
        grid = list(patches.shape[1:3])
        # timm would antialias, which DINOv2's position embeddings were not trained for.
        positions = resample_abs_pos_embed(self.pos_embed, grid, antialias=False)
        # len(images) would fix the batch size of an ONNX file.
        class_tokens = self.cls_token.expand(images.shape[0], -1, -1)
        tokens = torch.cat([class_tokens, patches.flatten(1, 2)], 1)
        tokens = self.norm(self.blocks(self.norm_pre(tokens + positions)))
        features = tokens[:, 0]
        if self._appends_mean_patch:  # DINOv2's own linear evaluation does the same.
            features = torch.cat([features, tokens[:, 1:].mean(dim=1)], dim=1)
        return Features(features.float(), tokens[:, 1:].unflatten(1, patches.shape[1:3]))
