"""The weights of an MLP head, with the adaptive gate if its input has one."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pasca.sgap.heads.noise import Dropout, keep_all
from pasca.sgap.inputs.base import FirstLayer
from pasca.sgap.operators import dense_product
from pasca_runtime.heads import NORM_EPSILON, network_logits


class Network(nn.Module):
    """A `Predictor`. Weights are [inputs, outputs], so sparse rows multiply them as they lie."""

    def __init__(
        self,
        widths: Sequence[int],
        is_gated: bool = False,
        seed: int = 0,
        is_residual: bool = False,
    ) -> None:
        super().__init__()
        self._normalised = _layer_norm if is_residual else None
        generator = torch.Generator().manual_seed(seed)
        self.weights = nn.ParameterList()
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            # He's bound between hidden layers keeps ten of them trainable; Glorot's elsewhere.
            is_inner = 0 < layer < len(widths) - 2
            bound = math.sqrt(6 / (inputs if is_inner else inputs + outputs))
            self.weights.append(
                torch.empty(inputs, outputs).uniform_(-bound, bound, generator=generator)
            )
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs in widths[1:])
        self.gate = nn.Parameter(torch.zeros(widths[0])) if is_gated else None

    @property
    def first_layer(self) -> FirstLayer:
        return FirstLayer(self.weights[0], self.gate)

    def forward(
        self, inputs: Tensor, drop_inputs: Dropout = keep_all, drop_hidden: Dropout = keep_all
    ) -> Tensor:
        """Logits [rows, outputs]. inputs: [rows, width], or [rows, hops, features] if gated."""
        if self.gate is not None:  # PaSca Eq. 10.
            scores = torch.sigmoid(inputs @ self.gate)
            inputs = torch.bmm(scores[:, None], inputs)[:, 0]
        return self.logits(dense_product(drop_inputs(inputs), self.weights[0]), drop_hidden)

    def logits(self, product: Tensor, drop_hidden: Dropout = keep_all) -> Tensor:
        def rectified_times(hidden: Tensor, weight: Tensor) -> Tensor:
            return dense_product(drop_hidden(hidden.relu_()), weight)

        layers = zip(self.weights, self.biases, strict=True)
        logits: Tensor = network_logits(product, layers, rectified_times, self._normalised)
        return logits

    def arrays(self) -> dict[str, Tensor]:
        return self.state_dict()

    def load(self, arrays: Mapping[str, Tensor]) -> None:
        self.load_state_dict(arrays)


def _layer_norm(hidden: Tensor) -> Tensor:
    """Without a scale and a shift of its own, for which the next layer can stand in."""
    return torch.layer_norm(hidden, hidden.shape[1:], eps=NORM_EPSILON)
