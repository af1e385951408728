"""What every target offers, from its labels to the columns of its predictions.

Labels are one array with a row for each node, in a form of the target's own. Only a loss needs
torch, so that reading a graph does not wait for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from pasca.errors import InputError
from pasca.tables.findings import Findings
from pasca.targets.cells import LabelCells
from pasca.targets.metrics import Metric
from pasca_runtime.outputs import Task

if TYPE_CHECKING:
    from torch import Tensor

# Each call goes once through some rows of soft predictions, in blocks that are not normalised.
# They may have further columns, of zeros.
Blocks = Callable[[], Iterator["Tensor"]]
# The mean loss of logits [rows, outputs] against encoded labels.
Loss = Callable[["Tensor", "Tensor"], "Tensor"]


class Scores(NamedTuple):
    """`test` is None where the test rows define no score."""

    val: float
    test: float | None
    threshold: float | None = None
    thresholds: tuple[float, ...] | None = None

    @classmethod
    def of(cls, *pairs: Sequence[float | None]) -> Self:
        """The means of those validation and test scores that are defined."""
        val, test = ([x for x in scores if x is not None] for scores in zip(*pairs, strict=True))
        return cls(float(np.mean(val)), float(np.mean(test)) if test else None)


class Decision(NamedTuple):
    """What was chosen on validation, to turn probabilities into a prediction."""

    positive: str | None = None
    threshold: float | None = None  # Of the positive class.
    thresholds: tuple[float, ...] | None = None  # Of each class, where a node may have several.


class Predicted(NamedTuple):
    """The columns of some nodes' predictions. probabilities: [rows, the target's classes]."""

    prediction: pa.Array
    confidence: np.ndarray | None = None
    probabilities: np.ndarray | None = None


@dataclass(frozen=True)
class Scorer:
    """How a job judges predictions. `positive` is the class of interest, where there are two."""

    target: "Target"
    metric: Metric
    positive: int | None = None


@dataclass(frozen=True)
class Judge:
    """Scores the predictions of validation and test rows, which come mixed."""

    scorer: Scorer
    labels: np.ndarray  # Encoded.
    is_val: np.ndarray
    most_bytes: int = 2**28

    def __call__(self, blocks: Blocks) -> Scores:
        return self.scorer.target.scores(self, blocks)

    @cached_property
    def parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Which rows validate, with their labels, and then the same for the test rows."""
        return [(rows, self.labels[rows]) for rows in (self.is_val, ~self.is_val)]

    def columns(self, blocks: Blocks, wanted: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each of these outputs for all rows, taking as many in one pass as memory allows."""
        at_once = max(1, self.most_bytes // (8 * len(self.labels)))
        for start in range(0, len(wanted), at_once):
            group, normalised = list(wanted[start : start + at_once]), self.scorer.target.normalised
            outputs = [normalised(block)[:, group].numpy(force=True) for block in blocks()]
            yield from zip(group, np.concatenate(outputs).T, strict=True)


class Target(BaseModel, ABC):
    """A kind of label, fitted to one graph. It is stored with that graph and with its models."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # The first is the usual one.
    metrics: ClassVar[tuple[Metric, ...]]
    # Training settings that mean nothing for it, with the value that turns each off.
    fixed_settings: ClassVar[tuple[tuple[str, object], ...]] = ()
    # How many mini-batches an epoch should have, if there are rows enough.
    least_batches: ClassVar[int] = 1

    task: Task

    # Importing

    @classmethod
    @abstractmethod
    def suits(cls, cells: LabelCells) -> bool:
        """Whether these labels are of this kind, where the user has not said."""

    @classmethod
    @abstractmethod
    def read(cls, cells: LabelCells, findings: Findings) -> tuple[Self, np.ndarray]:
        """A target that is not yet `fitted`, and the labels. Raises InputError for a misfit."""

    def explain_guess(self, cells: LabelCells, findings: Findings) -> None:
        findings.notes.append(f"The labels make this a {self.task} task; `task` names another.")

    @abstractmethod
    def known(self, labels: np.ndarray) -> np.ndarray:
        """Which rows have a label."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Groups of like labels, which a drawn split shares out evenly: int32, or -1 for none."""

    @abstractmethod
    def fitted(
        self, labels: np.ndarray, train: np.ndarray, val: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The target and the labels, once it is known which rows train and which validate."""

    @property
    def names(self) -> tuple[str, ...]:
        """The classes that the labels mention."""
        return ()

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """How many of these known labels have each of `names`."""
        return np.zeros(0, int)

    def aspects(self, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """What a leaking column could tell of these known labels: a class or a float for each."""
        yield "the label", labels

    @abstractmethod
    def facts(self, labels: np.ndarray, adjacency: sp.csr_array) -> dict[str, object]:
        """Its own fields of the import report."""

    @abstractmethod
    def doubts(self, labels: np.ndarray, train: np.ndarray) -> Iterator[str]:
        """What looks wrong with all known labels, or with those that train."""

    # Learning

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many numbers a head predicts for a node."""

    @property
    def soft_width(self) -> int:
        """How many columns `link` gives."""
        return self.outputs

    @abstractmethod
    def require_trainable(self, train: np.ndarray) -> None:
        """Raise InputError if these labels, of which there are some, can teach nothing."""

    def scorer(
        self, metric: Metric | None, positive: str | None, train: np.ndarray, val: np.ndarray
    ) -> Scorer:
        """Fills in what the user left open, from these labels. Raises InputError for a misfit."""
        if positive is not None:
            raise InputError(f"`positive` needs two classes, and this is a {self.task} task.")
        if metric is not None and metric not in self.metrics:
            raise InputError(
                f"`metric={metric!r}` does not suit {self.task}: choose among "
                f"{', '.join(self.metrics)}, or read the labels as another `task`."
            )
        return Scorer(self, metric or self.metrics[0])

    def is_unbalanced(self, labels: np.ndarray) -> bool:
        """Whether a loss with balanced classes is worth trying."""
        return False

    @abstractmethod
    def encoded(self, labels: np.ndarray) -> np.ndarray:
        """Known labels, as the loss and the scores take them."""

    @abstractmethod
    def as_outputs(self, labels: np.ndarray) -> np.ndarray:
        """Known labels, as the outputs [rows, outputs] of a perfect model."""

    @abstractmethod
    def translated(self, source: "Target", labels: np.ndarray) -> np.ndarray:
        """The labels of another graph's target of this kind, as this one would hold them."""

    def bounded(self, soft: "Tensor") -> "Tensor":
        """Soft predictions that a correction may have pushed out of their range, back within it."""
        return soft

    @abstractmethod
    def loss(self, metric: Metric, balanced_on: "Tensor | None" = None) -> Loss:
        """With encoded labels in `balanced_on`, each of their classes has an equal say."""

    @abstractmethod
    def curvature(self, metric: Metric, logits: "Tensor") -> "Tensor":
        """[rows, outputs]: each row's second derivatives of that loss, or a bound on them."""

    @abstractmethod
    def link(self, logits: "Tensor") -> "Tensor":
        """Soft predictions [rows, soft_width], whose weighted sums `normalised` can read."""

    @abstractmethod
    def normalised(self, soft: "Tensor") -> "Tensor":
        """Outputs [rows, outputs], from soft predictions that may have been smoothed."""

    @abstractmethod
    def scores(self, judge: Judge, blocks: Blocks) -> Scores: ...

    # Predicting

    def for_model(self) -> Self:
        """Without anything that it knows from test labels alone."""
        return self

    @abstractmethod
    def predicted(self, outputs: np.ndarray, decision: Decision) -> Predicted: ...

    @abstractmethod
    def measure(
        self, metric: Metric, outputs: np.ndarray, labels: np.ndarray, decision: Decision
    ) -> float | None:
        """A finished model's score against encoded labels. Unlike `scores`, it chooses nothing."""

    @abstractmethod
    def shown(self, labels: np.ndarray) -> list[str]:
        """Known labels as text."""


class Averaged(Target):
    """A target whose outputs need not sum to one, so that smoothing takes their weighted mean.

    An operator's rows do not sum to one either. A further column of ones gathers their weights.
    """

    @property
    def soft_width(self) -> int:
        return self.outputs + 1

    @abstractmethod
    def unsmoothed(self, logits: "Tensor") -> "Tensor":
        """Outputs [rows, outputs]."""

    def link(self, logits: "Tensor") -> "Tensor":
        soft = logits.new_ones(len(logits), self.soft_width)
        soft[:, :-1] = self.unsmoothed(logits)
        return soft

    def normalised(self, soft: "Tensor") -> "Tensor":
        return soft[:, : self.outputs] / soft[:, self.outputs, None]
