"""A training's checks on validation, which choose its best epoch and say when it stops."""

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pasca.sgap.architecture import Settings
from pasca.sgap.heads.base import DivergedError, Lesson
from pasca.targets.metrics import higher_is_better
from pasca.targets.target import Judge

# Validation often has more rows than training, and would take most of the time at every step.
STEPS_BETWEEN_CHECKS = 5

_CLEAR_FALL = 0.99
# A training is hopeless if its error would end this many times a cheaper model's.
_FAR_BEHIND = 1.1


@dataclass(frozen=True)
class Check:
    """One point of the learning curve."""

    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


class LearningCurve:
    def __init__(self, settings: Settings, lesson: Lesson) -> None:
        self._patience, self._target = settings.patience, lesson.scorer.target
        self._epochs, self._rival_score = settings.epochs, lesson.rival_score
        self._loss, self._labels = self._target.loss(lesson.scorer.metric), lesson.validation.labels
        labels = self._labels.numpy(force=True)
        self._judge = Judge(lesson.scorer, labels, np.ones(len(labels), bool))
        self.checks: list[Check] = []
        self.has_improved = False  # Whether the latest check is the best.
        self._improved_at = 0

    @property
    def best(self) -> Check:
        """The first of the best."""
        if not self.checks:
            raise DivergedError("The loss is not a finite number; try a lower learning rate.")
        return max(self.checks, key=self._merit)

    @property
    def is_hopeless(self) -> bool:
        """Far behind its rival, even if each doubling of epochs gains what the last one did."""
        epoch = self.checks[-1].epoch if self.checks else 0
        earlier = [self._error(each.val_score) for each in self.checks if 2 * each.epoch <= epoch]
        if self._rival_score is None or 2 * epoch < self._patience or len(earlier) < 2:
            return False
        now = self._error(self.best.val_score)
        hope = now - (min(earlier) - now) * math.log2(self._epochs / epoch)
        return hope > _FAR_BEHIND * self._error(self._rival_score)

    @torch.no_grad()
    def check(self, epoch: int, train_loss: float, logits: Tensor) -> bool:
        """Score the validation rows' logits. False if training should stop."""
        soft, loss = self._target.link(logits), self._loss(logits, self._labels.to(logits.device))
        check = Check(epoch, train_loss, loss.item(), self._judge(lambda: iter([soft])).val)
        self.has_improved = False
        if not math.isfinite(check.train_loss + check.val_loss + check.val_score):
            return False
        if all(self._merit(check) > self._merit(earlier) for earlier in reversed(self.checks)):
            self.has_improved, self._improved_at = True, epoch
        elif check.val_loss < _CLEAR_FALL * min(earlier.val_loss for earlier in self.checks):
            self._improved_at = epoch  # A score can stand still long while the loss falls.
        self.checks.append(check)
        return epoch - self._improved_at < self._patience and not self.is_hopeless

    def state(self) -> dict[str, Any]:
        curve = [astuple(check) for check in self.checks]
        return {"curve": curve, "improved_at": self._improved_at}

    def restore(self, facts: dict[str, Any]) -> None:
        self.checks = [Check(*fields) for fields in facts["curve"]]
        self._improved_at = facts["improved_at"]

    def _error(self, score: float) -> float:
        return 1 - score if higher_is_better(self._judge.scorer.metric) else score

    def _merit(self, check: Check) -> tuple[float, float]:
        sign = 1 if higher_is_better(self._judge.scorer.metric) else -1
        return sign * check.val_score, -check.val_loss
