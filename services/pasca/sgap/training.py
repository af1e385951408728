"""Fitting a network to messages that are already propagated."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from pasca.errors import PascaError
from pasca.sgap.architecture import Settings
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Dropout, Network, keep_all

# Validation often has more rows than training, and would take most of the time at every step.
STEPS_BETWEEN_CHECKS = 5

_VALIDATION_ROWS = 8192
_CLEAR_FALL = 0.99
_MASK_PLACES = 2**16


class DivergedError(PascaError):
    """Training gave numbers that are not finite."""


class Examples(NamedTuple):
    messages: Tensor  # [rows, inputs] or [rows, hops, features]
    labels: Tensor  # [rows]


@dataclass(frozen=True)
class Check:
    """One point of the learning curve."""

    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


def _dropout(rate: float, most: int, generator: torch.Generator, like: Tensor) -> Dropout:
    """Each mask is a window at a random place in one long mask: drawing bits is the slow part."""
    if not rate:
        return keep_all
    mask = (torch.rand(most + _MASK_PLACES, generator=generator) >= rate).to(like) / (1 - rate)

    def drop(values: Tensor) -> Tensor:
        start = int(torch.randint(_MASK_PLACES, (), generator=generator))
        return values * mask[start : start + values.numel()].view_as(values)

    return drop


def fit(
    network: Network,
    train: Examples,
    validation: Examples,
    settings: Settings,
    scorer: Scorer,
    seed: int,
    on_step: Callable[[], None] = lambda: None,
) -> list[Check]:
    """Train with Adam, and leave the network with the weights that validated best."""
    generator = torch.Generator().manual_seed(seed)
    parameters = list(network.parameters())
    descend = _adam(parameters, settings)
    rows, first = min(settings.batch_size, len(train.labels)), network.weights[0]
    drop_inputs = _dropout(settings.input_dropout, rows * len(first), generator, first)
    drop_hidden = _dropout(settings.dropout, rows * settings.hidden_size, generator, first)
    class_weights = _class_weights(train.labels, len(network.biases[-1]), settings)

    curve: list[Check] = []
    best: Check | None = None
    best_weights: list[Tensor] = []
    improved_at = unchecked_steps = 0
    for epoch in range(1, settings.epochs + 1):
        for messages, labels in _batches(train, settings.batch_size, generator):
            on_step()
            logits = network(messages, drop_inputs, drop_hidden)
            loss = cross_entropy(logits, labels, class_weights)
            descend(loss)
            unchecked_steps += 1
        if unchecked_steps < STEPS_BETWEEN_CHECKS and epoch < settings.epochs:
            continue
        unchecked_steps = 0
        check = Check(epoch, loss.item(), *_validate(network, validation, scorer))
        if not math.isfinite(check.train_loss + check.val_loss):
            break
        if best is None or (check.val_score, -check.val_loss) > (best.val_score, -best.val_loss):
            best, best_weights = check, [parameter.detach().clone() for parameter in parameters]
            improved_at = epoch
        elif check.val_loss < _CLEAR_FALL * min(earlier.val_loss for earlier in curve):
            improved_at = epoch  # A score can stand still for long while the loss falls.
        curve.append(check)
        if epoch - improved_at >= settings.patience:
            break

    if best is None:
        raise DivergedError("The loss is not a finite number; try a lower learning rate.")
    with torch.no_grad():
        for parameter, weights in zip(parameters, best_weights, strict=True):
            # Decay leaves unused weights so small that CPUs multiply them on a slow path.
            parameter.copy_(weights.masked_fill_(weights.abs() < 1e-15, 0))
    return curve


def _adam(parameters: Sequence[Tensor], settings: Settings) -> Callable[[Tensor], None]:
    """torch's fused Adam. Its optimiser class would spend seconds importing the compiler."""
    means, squares = ([torch.zeros_like(tensor) for tensor in parameters] for _ in range(2))
    steps = [tensor.new_zeros(()) for tensor in parameters]

    def descend(loss: Tensor) -> None:
        # The fused kernel walks raw memory, and a gradient may come transposed.
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            adam(
                list(parameters), gradients, means, squares, [], steps, fused=True, amsgrad=False,
                beta1=0.9, beta2=0.999, eps=1e-8, maximize=False,
                lr=settings.learning_rate, weight_decay=settings.weight_decay,
            )  # fmt: skip

    return descend


def _class_weights(labels: Tensor, classes: int, settings: Settings) -> Tensor | None:
    if settings.class_weights == "none":
        return None
    return 1 / torch.bincount(labels, minlength=classes).clamp_min(1)


def _batches(train: Examples, size: int, generator: torch.Generator) -> Iterator[Examples]:
    rows = len(train.labels)
    if rows <= size:
        yield train
        return
    order = torch.randperm(rows, generator=generator).to(train.labels.device)
    for batch in order.tensor_split(math.ceil(rows / size)):
        yield Examples(train.messages.index_select(0, batch), train.labels[batch])


@torch.no_grad()
def _validate(network: Network, validation: Examples, scorer: Scorer) -> tuple[float, float]:
    logits = torch.cat([network(block) for block in validation.messages.split(_VALIDATION_ROWS)])
    score = scorer(logits.softmax(dim=1).numpy(force=True), validation.labels.numpy(force=True))
    return cross_entropy(logits, validation.labels).item(), score or 0.0
