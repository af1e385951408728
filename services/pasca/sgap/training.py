"""Fitting a network to messages that are already propagated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from pasca.errors import PascaError
from pasca.parallel.checkpoint import Groups
from pasca.sgap.architecture import Settings
from pasca.sgap.feed import Examples as Examples
from pasca.sgap.feed import feed
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Network
from pasca.sgap.noise import dropout

# Validation often has more rows than training, and would take most of the time at every step.
STEPS_BETWEEN_CHECKS = 5

_VALIDATION_ROWS = 8192
_CLEAR_FALL = 0.99


class DivergedError(PascaError):
    """Training gave numbers that are not finite."""


@dataclass(frozen=True)
class Check:
    """One point of the learning curve."""

    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


class Learner:
    """What training alone and in a team share: the loss, the checks, and when to stop."""

    passes = 1  # Over the training rows, in an epoch.

    def __init__(
        self,
        network: Network,
        train: Examples,
        validation: Examples,
        settings: Settings,
        scorer: Scorer,
        seed: int,
        workers: int = 1,
    ) -> None:
        self.network, self.settings, self._scorer = network, settings, scorer
        self.parameters: list[Tensor] = list(network.parameters())
        self.generator = torch.Generator().manual_seed(seed)
        rows, first = min(settings.batch_size, len(train.labels)), network.weights[0]
        self._drop_inputs = dropout(
            settings.input_dropout, rows * len(first), self.generator, first
        )
        self._drop_hidden = dropout(
            settings.dropout, rows * settings.hidden_size, self.generator, first
        )
        self._class_weights = _class_weights(
            train.labels.to(first.device), len(network.biases[-1]), settings
        )
        self.train = feed(train, first.device, settings.batch_size)
        self._validation = feed(validation, first.device, _VALIDATION_ROWS)
        self.batches = max(1, math.ceil(len(self.train) / settings.batch_size))
        updates = self.batches * self.passes
        # Workers that all took the one full batch would only repeat each other.
        self.epoch_steps = max(updates, min(workers, len(self.train)))
        self.steps = settings.epochs * self.epoch_steps
        self.check_every = math.ceil(STEPS_BETWEEN_CHECKS / updates) * self.epoch_steps

        self.curve: list[Check] = []
        self._best_weights: list[Tensor] = []
        self._improved_at = 0

    def loss(self, batch: Examples) -> Tensor:
        logits = self.network(batch.messages, self._drop_inputs, self._drop_hidden)
        return cross_entropy(logits, batch.labels, self._class_weights)

    def check(self, steps: int, train_loss: float) -> bool:
        """Validate the network as it is after so many steps. False if training should stop."""
        check = Check(steps // self.epoch_steps, train_loss, *self._validate())
        if not math.isfinite(check.train_loss + check.val_loss):
            return False
        if all(
            (check.val_score, -check.val_loss) > (earlier.val_score, -earlier.val_loss)
            for earlier in reversed(self.curve)
        ):
            self._best_weights = [parameter.detach().clone() for parameter in self.parameters]
            self._improved_at = check.epoch
        elif check.val_loss < _CLEAR_FALL * min(earlier.val_loss for earlier in self.curve):
            self._improved_at = check.epoch  # A score can stand still long while the loss falls.
        self.curve.append(check)
        return check.epoch - self._improved_at < self.settings.patience

    @torch.no_grad()
    def keep_best(self) -> None:
        if not self.curve:
            raise DivergedError("The loss is not a finite number; try a lower learning rate.")
        for parameter, weights in zip(self.parameters, self._best_weights, strict=True):
            # Decay leaves unused weights so small that CPUs multiply them on a slow path.
            parameter.copy_(weights.masked_fill_(weights.abs() < 1e-15, 0))

    def state(self) -> tuple[Groups, dict[str, Any]]:
        curve = [astuple(check) for check in self.curve]
        facts = {"curve": curve, "improved_at": self._improved_at}
        return {"best": _numbered(self._best_weights)}, facts

    def restore(self, groups: Groups, facts: dict[str, Any]) -> None:
        self.curve = [Check(*fields) for fields in facts["curve"]]
        self._improved_at = facts["improved_at"]
        self._best_weights = [groups["best"][str(n)] for n in range(len(groups["best"]))]

    @torch.no_grad()
    def _validate(self) -> tuple[float, float]:
        logits = torch.cat([*map(self.network, self._validation.blocks(_VALIDATION_ROWS))])
        labels = self._validation.examples.labels
        score = self._scorer(logits.softmax(dim=1).numpy(force=True), labels.numpy(force=True))
        return cross_entropy(logits, labels.to(logits.device)).item(), score or 0.0


class SoloTraining:
    """Adam on one worker. Restored from its state, it goes on to the very same weights."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._adam = learner, _Adam(learner.parameters, learner.settings)
        self._step = 0
        self._batches: Sequence[Tensor] = ()  # The rows of this epoch's batches.

    def train(self, between: Callable[[], None]) -> None:
        """Calls `between` before each step, where the state may be saved."""
        learner = self._learner
        while self._step < learner.steps:
            between()
            loss = learner.loss(self._batch())
            self._adam.descend(loss)
            self._step += 1
            is_due = self._step % learner.check_every == 0 or self._step == learner.steps
            if is_due and not learner.check(self._step, loss.item()):
                break

    def state(self) -> Groups:
        groups = {name: _numbered(tensors) for name, tensors in self._adam.tensors.items()}
        place = {"step": torch.tensor(self._step), "generator": self._learner.generator.get_state()}
        if self._batches:
            place["order"] = torch.cat(tuple(self._batches))
        return groups | {"place": place}

    @torch.no_grad()
    def restore(self, groups: Groups) -> None:
        for name, tensors in self._adam.tensors.items():
            for number, tensor in enumerate(tensors):
                tensor.copy_(groups[name][str(number)])
        place, learner = groups["place"], self._learner
        self._step = int(place["step"])
        learner.generator.set_state(place["generator"])
        if "order" in place:
            self._batches = learner.train.batches(place["order"], learner.batches)

    def _batch(self) -> Examples:
        train, count = self._learner.train, self._learner.batches
        if count == 1:
            return train.examples
        if self._step % count == 0:
            order = torch.randperm(len(train), generator=self._learner.generator)
            self._batches = train.batches(order, count)
        return train.take(self._batches[self._step % count])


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
    learner = Learner(network, train, validation, settings, scorer, seed)
    SoloTraining(learner).train(on_step)
    learner.keep_best()
    return learner.curve


class _Adam:
    """torch's fused Adam. Its optimiser class would spend seconds importing the compiler."""

    def __init__(self, parameters: list[Tensor], settings: Settings) -> None:
        self._settings = settings
        self.tensors = {
            "weights": parameters,
            "means": [torch.zeros_like(tensor) for tensor in parameters],
            "squares": [torch.zeros_like(tensor) for tensor in parameters],
            "steps": [tensor.new_zeros(()) for tensor in parameters],
        }

    def descend(self, loss: Tensor) -> None:
        parameters, means, squares, steps = self.tensors.values()
        # The fused kernel walks raw memory, and a gradient may come transposed.
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            adam(
                parameters, gradients, means, squares, [], steps, fused=True, amsgrad=False,
                beta1=0.9, beta2=0.999, eps=1e-8, maximize=False,
                lr=self._settings.learning_rate, weight_decay=self._settings.weight_decay,
            )  # fmt: skip


def _numbered(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {str(number): tensor for number, tensor in enumerate(tensors)}


def _class_weights(labels: Tensor, classes: int, settings: Settings) -> Tensor | None:
    if settings.class_weights == "none":
        return None
    return 1 / torch.bincount(labels, minlength=classes).clamp_min(1)
