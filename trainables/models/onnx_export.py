"""Converts an exported model to ONNX, and checks the result against torch."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from search_spaces.errors import UserError
from trainables.io.files import replacing
from trainables.models.exported import ExportedModel, ExportedNetwork
from trainables.models.onnx_file import OUTPUTS, OnnxModel, input_names, metadata_of

TOLERANCE = 1e-4
"""The most by which a score under ONNX Runtime may differ from torch's in fp32."""
_OPSET = 18
_MAX_BYTES = 2**31 - 2**24
"""ONNX is a protobuf message, which holds 2 GiB. The rest is left for the graph."""
_INSTEAD = "Export it as .safetensors instead."


class _Graph(nn.Module):
    """The graph of the file: inputs -> scores, bool labels and logits, each `[B, C]`."""

    def __init__(self, model: ExportedModel) -> None:
        super().__init__()
        self.network = ExportedNetwork(model)
        # Logits are compared, because in fp32 the scores near 1 are all the same number.
        self.cuts = nn.Buffer(torch.from_numpy(logit(model.thresholds)).float())

    def forward(self, batches: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.network(*batches)
        return logits.sigmoid(), logits > self.cuts, logits


def save_onnx(model: ExportedModel, path: Path) -> None:
    """Write the model as one ONNX file. Nothing is written unless it scores as torch does."""
    size = sum(tensor.nbytes for member in model.members for tensor in member.tensors.values())
    if size > _MAX_BYTES:
        raise UserError(f"this model has {size / 1e9:.1f} GB, and an ONNX file holds 2. {_INSTEAD}")
    graph = _Graph(model).eval()
    with replacing(path) as scratch:
        scratch.write_bytes(_convert(graph, model))
        # The graph was traced on two inputs, so another number also tests its batch axis.
        inputs = _random_inputs(model, 3)
        with torch.inference_mode():
            expected, *_ = graph(list(map(torch.from_numpy, inputs.values())))
        difference = np.abs(OnnxModel(scratch).scores(inputs) - expected.numpy()).max()
        if not difference <= TOLERANCE:
            raise UserError(
                f"as ONNX, this model's scores differ from torch's by {difference:.1e}. {_INSTEAD}"
            )


def _convert(graph: nn.Module, model: ExportedModel) -> bytes:
    examples = list(map(torch.from_numpy, _random_inputs(model, 2).values()))
    batch_axis = {0: torch.export.Dim("batch")}
    try:
        with _without_library_messages():
            program = torch.onnx.export(
                graph,
                (examples,),
                input_names=input_names(model.resolutions),
                output_names=OUTPUTS,
                dynamic_shapes=([batch_axis] * len(examples),),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"torch cannot convert this model to ONNX ({cause}). {_INSTEAD}") from error
    assert program is not None
    if any(each.shape and each.shape.is_static() for each in program.model.graph.inputs):
        raise UserError(f"this model's code fixes the batch size, which ONNX keeps. {_INSTEAD}")
    # The exporter notes each node's Python stack, which would reveal paths on this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props.update(metadata_of(model))
    return bytes(program.model_proto.SerializeToString())


def _random_inputs(model: ExportedModel, count: int) -> dict[int, np.ndarray]:
    """Return images of noise, or feature rows that are spread like the train split's."""
    generator = np.random.default_rng(0)
    if not model.reads_images:
        scale = model.members[0].normalisation
        rows = generator.normal(scale["mean"], scale["std"], (count, model.table_width))
        return {0: rows.astype(np.float32)}
    return {
        side: generator.integers(256, size=(count, side, side, 3), dtype=np.uint8)
        for side in model.resolutions
    }


@contextmanager
def _without_library_messages() -> Iterator[None]:
    """The exporter warns about its own internals, on which a user cannot act."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
