"""Randomly initialised models, saved as their libraries save them."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = "<pad> <unk> a photo of this is . zero one two three 0 1 2 3 4 5 6 7 8 9".split()  # noqa: SIM905
TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2}
VISION = {**TOWER, "image_size": 32, "patch_size": 8}
TEXT = {**TOWER, "vocab_size": len(WORDS), "max_position_embeddings": 12}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": WORDS.index(".")}
CONFIGS = {
    "siglip": {"vision_config": VISION, "text_config": TEXT},
    "clip": {"vision_config": VISION, "text_config": TEXT, "projection_dim": 8},
    "vit": VISION,
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 12], "depths": [1, 1]},
}
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]


def save_model(folder, model_type="siglip", seed=0):
    """Give the value of the setting `backbone` for it."""
    if not folder.exists():
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(model_type, **CONFIGS[model_type])
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        processing = {"image_mean": MEAN, "image_std": STD, "size": {"height": 32, "width": 32}}
        (folder / "preprocessor_config.json").write_text(json.dumps(processing))
        vocabulary = {word: index for index, word in enumerate(WORDS)}
        tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
        fast.save_pretrained(folder)
    return f"hf:{folder}"
