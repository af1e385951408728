"""What every head offers: its costs before it exists, and its fitting, weights and outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pasca.errors import PascaError
from pasca.parallel.staleness import Staleness
from pasca.sgap.inputs.base import FirstLayer, Input
from pasca.sgap.shape import Shape
from pasca.targets.target import Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor, device

    from pasca.parallel.training import Resumable
    from pasca.sgap.memory import MemoryEngine

# Validation goes through a head in blocks of this many rows.
VALIDATION_ROWS = 8192
# The values of a column fall into this many bins, between which a tree may split.
BINS = 64
# What one call from Python into torch takes, and one pass over a number, in dense multiply-adds.
CALL_EFFORT, PASS_EFFORT = 10**6, 20
# The passes over the whole graph in an epoch of consistency training. Under that much noise,
# learning takes about three times the steps.
NOISY_PASSES = 3


class DivergedError(PascaError):
    """Training gave numbers that are not finite."""


class Examples(NamedTuple):
    """Rows of an input, and their labels as the target encodes them."""

    inputs: "Tensor"  # [rows, width], or [rows, hops, features] for a gate
    labels: "Tensor"


class VisibleGraph(NamedTuple):
    """What a training may see of the whole graph. It holds no label."""

    engine: "MemoryEngine"
    input: Input
    train_rows: "Tensor"
    is_visible: "Tensor"  # [nodes]


class SparseRows(NamedTuple):
    """The features of examples whose inputs are only the numbers of these rows."""

    features: "csr_array"
    statistics: "Tensor"


@dataclass(frozen=True)
class Lesson:
    """Everything that a head learns from. Each rank of a team gets the same examples and seed."""

    train: Examples
    validation: Examples
    scorer: Scorer
    seed: int
    rank: int = 0
    workers: int = 1
    # If the inputs may be centred while the head learns: the columns of one of their hops.
    centred_width: int | None = None
    graph: VisibleGraph | None = None
    # Whether the examples must stay on the host, since the GPU has no room for them.
    streams: bool = False
    sparse: SparseRows | None = None
    # The validation score of a cheaper model. A training with no hope of nearing it stops.
    rival_score: float | None = None


class Fitted(NamedTuple):
    """How a training went. Each point of the curve starts with its step."""

    curve: list[dict[str, float]]
    train_time: float
    staleness: Staleness | None = None
    # Settings that early stopping has lowered, where the model cannot be repeated without them.
    settled: Mapping[str, int] = {}


# Runs a training to its end, from its last checkpoint. Gives its seconds and a team's staleness.
Driver = Callable[["Resumable"], tuple[float, Staleness | None]]


class Predictor(Protocol):
    """A head with its weights."""

    @property
    def first_layer(self) -> FirstLayer | None:
        """The linear map through which it reads its input, if there is one."""

    def logits(self, product: "Tensor") -> "Tensor":
        """[rows, outputs], from rows of the input, times the weight of any first layer."""

    def arrays(self) -> dict[str, "Tensor"]: ...

    def load(self, arrays: Mapping[str, "Tensor"]) -> None:
        """Raises RuntimeError if they do not fit."""


class Head(ABC):
    """A frozen description of a head. Describing one imports no torch."""

    @abstractmethod
    def untrained(self, input: Input, shape: Shape, seed: int, device: "device") -> Predictor: ...

    @abstractmethod
    def fit(self, predictor: Predictor, lesson: Lesson, drive: Driver) -> Fitted:
        """Train what `untrained` gave. Only rank 0 is left with the best weights."""

    @abstractmethod
    def widths(self, shape: Shape) -> list[int]:
        """The numbers that a row has after each layer, from the first (0 without one) to logits."""

    @abstractmethod
    def parameters(self, input: Input, shape: Shape) -> int: ...

    @abstractmethod
    def row_work(self, shape: Shape) -> int:
        """The multiply-adds of `logits` for one row."""

    @abstractmethod
    def epoch_effort(self, input: Input, shape: Shape, train_rows: int) -> int:
        """Roughly how long an epoch takes on a CPU, as so many dense multiply-adds."""

    @abstractmethod
    def training_numbers(self, input: Input, shape: Shape, train_rows: int, val_rows: int) -> int:
        """The most floats that `fit` holds beside the examples."""
