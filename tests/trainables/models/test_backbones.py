"""The built-in backbones match their descriptions, and load weights from files."""

import pytest
import torch
from safetensors.torch import save_file

from search_spaces.settings import SHARED
from trainables.models.backbones import BACKBONES, Decoder
from trainables.models.features import as_features
from trainables.models.ml_decoder import MlDecoder
from trainables.models.networks import Encoder, build_backbone, initial_backbone


def test_every_backbone_can_be_chosen():
    assert set(SHARED["backbone"].choices) == set(BACKBONES)


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.end_to_end
def test_a_backbone_matches_its_description_at_any_resolution(name):
    kind = BACKBONES[name]
    with torch.device("meta"):
        encoder = Encoder(kind, build_backbone(kind), "fp32")
        decoder = MlDecoder(kind.features, 80, kind.decoder).parameters() if kind.decoder else ()
        assert sum(each.numel() for each in (*encoder.parameters(), *decoder)) == kind.parameters
        for side in (kind.min_resolution, 50, 448):
            pixels = (torch.zeros(2, side, side, 3) - encoder.mean).permute(0, 3, 1, 2)
            pooled, tokens = as_features(encoder.backbone(pixels))
            assert (pooled.shape, tokens.shape[-1]) == ((2, kind.features), kind.token_width)


def test_with_over_100_classes_the_ml_decoder_shares_queries():
    decoder = MlDecoder(4, 205, Decoder(8, 8, 2)).eval()
    by_class = decoder(torch.randn(1, 3, 3, 4))[0]
    assert by_class.shape == (205, 8) and len(decoder.queries) == 100
    assert torch.equal(by_class[0], by_class[2]) and not torch.equal(by_class[2], by_class[3])
    assert not decoder.queries.requires_grad


def test_weights_with_the_tensor_names_of_transformers_are_loaded(tmp_path):
    kind = BACKBONES["tiny_vit"]
    ours, layer = build_backbone(kind).state_dict(), "vit.encoder.layer.0"
    names = {
        "vit.layernorm": "norm",
        f"{layer}.layernorm_before": "blocks.0.norm1",
        f"{layer}.layernorm_after": "blocks.0.norm2",
        f"{layer}.attention.output.dense": "blocks.0.attn.proj",
        f"{layer}.intermediate.dense": "blocks.0.mlp.fc1",
        f"{layer}.output.dense": "blocks.0.mlp.fc2",
    }
    theirs = {"vit.embeddings.cls_token": ours["cls_token"], "classifier.bias": torch.zeros(9)}
    theirs["vit.embeddings.position_embeddings"] = ours["pos_embed"]
    for key in ours:
        if key.startswith("patch_embed.proj"):
            their_key = key.replace(
                "patch_embed.proj", "vit.embeddings.patch_embeddings.projection"
            )
            theirs[their_key] = ours[key]
    for tensor in ("weight", "bias"):
        theirs |= {f"{name}.{tensor}": ours[f"{own}.{tensor}"] for name, own in names.items()}
        parts = ours[f"blocks.0.attn.qkv.{tensor}"].chunk(3)
        for name, part in zip(("query", "key", "value"), parts, strict=True):
            theirs[f"{layer}.attention.attention.{name}.{tensor}"] = part.clone()
    save_file(theirs, tmp_path / "w")
    torch.testing.assert_close(initial_backbone(kind, tmp_path / "w").state_dict(), ours)
