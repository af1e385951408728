"""Fitting a network with Adam: on one worker, or shared out over parameter servers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from pasca.parallel.checkpoint import Groups
from pasca.parallel.parameter_server import Plan
from pasca.parallel.training import TeamTraining
from pasca.sgap.architecture import Settings
from pasca.sgap.heads.base import Driver, Examples, Fitted, Lesson, Predictor
from pasca.sgap.heads.centring import centred
from pasca.sgap.heads.consistency import ConsistentLearner
from pasca.sgap.heads.learner import Learner, numbered
from pasca.sgap.heads.network import Network
from pasca.sgap.heads.sparse_rows import SparseLearner

# A gradient that comes a step late lowers the curvature that Adam withstands, and more momentum
# raises it again. At the usual 0.9, a team's deep networks oscillate where one worker's learn.
_TEAM_MOMENTUM = 0.95


def fit_network(network: Predictor, settings: Settings, lesson: Lesson, drive: Driver) -> Fitted:
    assert isinstance(network, Network)
    width = lesson.centred_width
    with centred(network, lesson.train.inputs, width) if width else nullcontext():
        if lesson.graph:
            learner: Learner = ConsistentLearner(network, settings, lesson, lesson.graph)
        elif lesson.sparse:
            learner = SparseLearner(network, settings, lesson, lesson.sparse)
        else:
            learner = Learner(network, settings, lesson)
        train_time, staleness = drive(_Training(learner, lesson))
        if not lesson.rank:
            learner.keep_best()
    checks = learner.curve.checks
    # Its record then says what was done, and repeats it.
    settled = {"epochs": checks[-1].epoch} if learner.curve.is_hopeless else {}
    return Fitted([asdict(check) for check in checks], train_time, staleness, settled)


class _Training:
    """A `Resumable`. Restored on one worker, it goes on to the very same weights."""

    def __init__(self, learner: Learner, lesson: Lesson) -> None:
        self._learner, self._seed, self._workers = learner, lesson.seed, lesson.workers
        self.parameters = learner.parameters
        self.plan = Plan(
            learner.steps,
            learner.check_every,
            learner.settings.weight_decay,
            momentum=_TEAM_MOMENTUM,
        )
        # In a team, the servers hold the weights and their moments.
        self._adam = _Adam(self.parameters if lesson.workers == 1 else [], learner.settings)
        self._step = 0
        self._batches: Sequence[Tensor] = ()  # The rows of this epoch's batches.

    def train_alone(self, between: Callable[[], None]) -> None:
        learner = self._learner
        while self._step < learner.steps:
            between()
            loss = learner.loss(self._batch())
            self._adam.descend(loss)
            self._step += 1
            is_due = self._step % learner.check_every == 0 or self._step == learner.steps
            if is_due and not learner.check(self._step, loss.item()):
                break

    def train_in_team(self, team: TeamTraining, between: Callable[[], None]) -> None:
        """The seed is the same on every rank, so that each epoch's batches cover each row once."""
        learner, train = self._learner, self._learner.train

        @lru_cache(maxsize=1)
        def batches(epoch: int) -> tuple[Tensor, ...]:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(train))
            return train.batches(torch.from_numpy(order), learner.epoch_steps)

        def batch(step: int) -> Examples:
            epoch, place = divmod(step, learner.epoch_steps)
            return train.take(batches(epoch)[place])

        def learn(examples: Examples) -> float:
            loss = learner.loss(examples)
            loss.backward()
            return loss.item()

        # The steps in flight together move the weights as far as one worker's step. There is no
        # warm-up: Adam's first steps are its longest, and a training does not make up for them.
        rate = learner.settings.learning_rate / self._workers
        team.train(batch, learn, lambda _: rate, learner.check, between)

    def state(self) -> tuple[Groups, dict[str, Any]]:
        groups, facts = self._learner.state()
        if self._workers > 1:
            return groups, facts
        groups |= {name: numbered(tensors) for name, tensors in self._adam.tensors.items()}
        place = {"step": torch.tensor(self._step), "generator": self._learner.generator.get_state()}
        if self._batches:
            place["order"] = torch.cat(tuple(self._batches))
        return groups | {"place": place}, facts

    @torch.no_grad()
    def restore(self, groups: Groups, facts: dict[str, Any]) -> None:
        self._learner.restore(groups, facts)
        if self._workers > 1:
            return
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
