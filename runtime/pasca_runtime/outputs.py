"""From a head's logits to a model's outputs, and from those to what a user is told."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Task = Literal["classification", "regression", "multilabel"]
# Joins the classes of a set.
SEPARATOR = "|"
# Stands for a probability of 0, which has no logarithm.
_TINY = 1e-30


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Calibration(_Stored):
    """A rising map of probabilities: each class's log odds, times a slope, plus an intercept."""

    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]
    # Whether a node has exactly one class, so that its probabilities sum to 1.
    is_exclusive: bool

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """[rows, classes], in the type of `probabilities`."""
        logits = log_odds(probabilities, self.is_exclusive) * self.slopes + self.intercepts
        return (softmax if self.is_exclusive else sigmoid)(logits).astype(probabilities.dtype)


def log_odds(probabilities: np.ndarray, is_exclusive: bool) -> np.ndarray:
    """Up to a constant for each row, where classes exclude one another."""
    precise = probabilities.astype(float)
    logits = np.log(np.maximum(precise, _TINY))
    # float32 cannot tell anything nearer to 1 from 1.
    return np.asarray(logits if is_exclusive else logits - np.log(np.maximum(1 - precise, 2**-25)))


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


class Bend(_Stored):
    """A link for labels with long tails: centre + scale * sinh(mean + deviation * logit).

    It is straight near `centre` and exponential far from it, on either side. So a head learns
    skewed labels as if they were logarithms, though they may be zero or negative.
    """

    centre: float
    scale: float = Field(gt=0)
    mean: float
    deviation: float = Field(gt=0)
    # The range of the training labels under the sinh, which a prediction never leaves.
    low: float
    high: float

    def angles(self, logits: Any) -> Any:
        return (self.mean + self.deviation * logits).clip(self.low, self.high)


def likeliest(outputs: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """Each row's likeliest class, unless a threshold decides for or against the positive."""
    if threshold is not None:
        # In float32, a threshold halfway between two scores could round onto the lower one.
        flagged = outputs[:, positive] >= np.float64(threshold)
        outputs = outputs.copy()
        outputs[:, positive] = np.where(flagged, np.inf, -np.inf)
    return np.asarray(outputs.argmax(axis=1))


def reached(outputs: np.ndarray, thresholds: Sequence[float] | None) -> np.ndarray:
    """[rows, classes]: whether each probability reaches its class's threshold."""
    return outputs >= np.array(thresholds or 0.5)


class Outputs(_Stored):
    """A model's target and decision, as far as predicting needs them."""

    task: Task
    classes: tuple[str, ...] = ()
    # Of a set of classes: the log odds to which a head's logits are added.
    priors: tuple[float, ...] = ()
    # Of a number: outputs are in deviations from the mean.
    mean: float = 0.0
    deviation: float = 1.0
    bend: Bend | None = None
    calibration: Calibration | None = None
    positive: str | None = None
    threshold: float | None = None
    thresholds: tuple[float, ...] | None = None

    def soft(self, logits: np.ndarray) -> np.ndarray:
        """Predictions that can be smoothed. Unless they sum to 1, a column of ones follows."""
        if self.task == "classification":
            return softmax(logits)
        soft = np.ones((len(logits), logits.shape[1] + 1), np.float32)
        if self.task == "multilabel":
            logits = sigmoid(logits + self.priors)
        elif bend := self.bend:
            logits = bend.centre + bend.scale * np.sinh(bend.angles(logits))
        soft[:, :-1] = logits
        return soft

    def bounded(self, soft: np.ndarray) -> np.ndarray:
        """Soft predictions that a correction may have pushed out of their range, back within it."""
        if self.task == "classification":
            return self.normalised(np.maximum(soft, 0))
        return soft.clip(0, 1) if self.task == "multilabel" else soft

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        return self.calibration.apply(outputs) if self.calibration else outputs

    def items(self, ids: Sequence[str], outputs: np.ndarray) -> list[dict[str, Any]]:
        """An answer for each row of calibrated outputs."""
        if self.task == "regression":
            numbers = (self.mean + self.deviation * outputs[:, 0].astype(float)).tolist()
            return [{"id": node, "prediction": x} for node, x in zip(ids, numbers, strict=True)]
        # By way of text, 0.9 in float32 stays 0.9.
        rows = outputs.astype(str).astype(float).tolist()
        return [
            {"id": node, **decided, "probabilities": dict(zip(self.classes, row, strict=True))}
            | self.rule()
            for node, decided, row in zip(ids, self._decided(outputs, rows), rows, strict=True)
        ]

    def rule(self) -> dict[str, Any]:
        """The fields that say from which probability a class is predicted."""
        if self.thresholds:
            return {"thresholds": dict(zip(self.classes, self.thresholds, strict=True))}
        if self.threshold is None:
            return {}
        return {"positive": self.positive, "threshold": self.threshold}

    def _decided(self, outputs: np.ndarray, rows: list[list[float]]) -> list[dict[str, Any]]:
        if self.task == "multilabel":
            sets = (row.nonzero()[0] for row in reached(outputs, self.thresholds))
            return [{"prediction": SEPARATOR.join(self.classes[c] for c in each)} for each in sets]
        positive = None if self.positive is None else self.classes.index(self.positive)
        return [
            {"prediction": self.classes[place], "confidence": row[place]}
            for place, row in zip(likeliest(outputs, positive, self.threshold), rows, strict=True)
        ]

    def normalised(self, soft: np.ndarray) -> np.ndarray:
        if self.task == "classification":
            return np.asarray(soft / soft.sum(axis=1, keepdims=True))
        return np.asarray(soft[:, :-1] / soft[:, -1:])
