"""The trained part of an SGAP model: the adaptive gate and the MLP."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from pasca.sgap.architecture import Design
from pasca.sgap.cost import layer_widths
from pasca.sgap.noise import Dropout, keep_all
from pasca.sgap.operators import dense_product


class Network(nn.Module):
    """Weights are [inputs, outputs], so that sparse features multiply them as they lie."""

    statistics: Tensor

    def __init__(self, design: Design, features: int, classes: int, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        widths = layer_widths(design, features, classes)
        self.weights = nn.ParameterList()
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            # He's bound between hidden layers keeps ten of them trainable; Glorot's elsewhere.
            is_inner = 0 < layer < len(widths) - 2
            bound = math.sqrt(6 / (inputs if is_inner else inputs + outputs))
            self.weights.append(
                torch.empty(inputs, outputs).uniform_(-bound, bound, generator=generator)
            )
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs in widths[1:])
        is_gated = design.architecture.message_aggregator == "adaptive"
        self.gate = nn.Parameter(torch.zeros(features)) if is_gated else None
        self.register_buffer(
            "statistics", torch.stack([torch.zeros(features), torch.ones(features)])
        )

    def forward(
        self, messages: Tensor, drop_inputs: Dropout = keep_all, drop_hidden: Dropout = keep_all
    ) -> Tensor:
        """Logits [rows, classes]. messages: [rows, inputs], or [rows, hops, features] if gated."""
        if self.gate is not None:  # PaSca Eq. 10.
            scores = torch.sigmoid(messages @ self.gate)
            messages = torch.bmm(scores[:, None], messages)[:, 0]
        product = dense_product(drop_inputs(messages), self.weights[0])
        return self.after_first_product(product, drop_hidden)

    def after_first_product(self, product: Tensor, drop_hidden: Dropout = keep_all) -> Tensor:
        layers = zip(self.weights, self.biases, strict=True)
        hidden: Tensor = product + next(layers)[1]
        for weight, bias in layers:
            hidden = dense_product(drop_hidden(hidden.relu_()), weight).add_(bias)
        return hidden
