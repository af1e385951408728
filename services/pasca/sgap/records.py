"""What a search or a training found, as users and the ledger see it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from pasca.embedding.recipe import Recipe
from pasca.graph.blocks import EXTRAS, Extra
from pasca.parallel.staleness import Staleness
from pasca.relations.use import PathUse
from pasca.sgap.architecture import Architecture, Design, Settings
from pasca.tables.options import Task
from pasca.targets.metrics import Metric
from pasca_runtime.outputs import Calibration

ObjectiveName = Literal["error", "latency", "cost", "parameters", "train_time"]
MAX_MEMBERS = 16


class SeedSummary(BaseModel):
    """Means and standard deviations over trainings with fresh seeds."""

    seeds: int
    val_score: float
    val_std: float
    test_score: float | None
    test_std: float | None


class Traffic(BaseModel):
    """What sharded propagation moved, in bytes, and how many tiles it computed."""

    pulled: int = 0  # From the message store.
    pushed: int = 0  # To the message store.
    served: int = 0  # From the server.
    tiles: int = 0

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(**{name: count + getattr(other, name) for name, count in self})


class Member(Design):
    """One model of a blend."""

    id: str | None = Field(None, description="The model whose weights it has.")
    share: float = Field(gt=0, le=1)
    sharpness: float = Field(1.0, gt=0, le=1000, description="Fitted. Above 1, it was too unsure.")

    @property
    def design(self) -> Design:
        return Design(architecture=self.architecture, settings=self.settings)

    @property
    def factor(self) -> float:
        return self.share * self.sharpness


class ModelRecord(BaseModel):
    """One architecture of one training. `test_score` is None without labelled test nodes.

    A blend has `members`, the largest share first, and the architecture and settings of that one.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    val_score: float
    test_score: float | None
    latency_ms: float
    cost: int
    parameters: int
    train_time: float
    architecture: Architecture
    settings: Settings
    # The probability from which the positive class is predicted, under a ranking metric.
    threshold: float | None = None
    # That of each class, where a node may have several.
    thresholds: tuple[float, ...] | None = None
    higher_is_better: bool = True
    retrained: SeedSummary | None = None
    staleness: Staleness | None = None  # Only where several workers shared the training.
    members: tuple[Member, ...] = Field((), exclude_if=lambda given: not given)

    @property
    def design(self) -> Design:
        return Design(architecture=self.architecture, settings=self.settings)

    @property
    def designs(self) -> list[Design]:
        """Its own, or its members'."""
        return [member.design for member in self.members] or [self.design]

    @property
    def description(self) -> str:
        parts = (f"{each.share:.0%} {each.id or each.architecture}" for each in self.members)
        return f"a blend of {', '.join(parts)}" if self.members else str(self.architecture)

    @property
    def reads_labels(self) -> bool:
        return any(design.architecture.reads_labels for design in self.designs)

    @property
    def paths(self) -> int:
        """How many of its job's paths it reads."""
        return max(design.architecture.paths for design in self.designs)

    @property
    def extras(self) -> tuple[Extra, ...]:
        read = {name for design in self.designs for name in design.architecture.extras}
        return tuple(name for name in EXTRAS if name in read)

    def error_of(self, score: float) -> float:
        """How far a score is from a perfect one."""
        return 1 - score if self.higher_is_better else score

    @property
    def mean_error(self) -> float:
        """Over fresh seeds, if it was retrained."""
        return self.error_of((self.retrained or self).val_score)

    def objective(self, name: ObjectiveName) -> float:
        """The value that a search minimises."""
        if name == "error":
            return self.error_of(self.val_score)
        return float(self.latency_ms if name == "latency" else getattr(self, name))


class NewNode(BaseModel):
    latency_ms: float = Field(description="From a raw row with ten edges, by a snapshot.")


class Intervals(BaseModel):
    """Each holds 95% of the luck of the split."""

    val_score: tuple[float, float] | None = None
    test_score: tuple[float, float] | None = None


class Assessment(BaseModel):
    """A closer look at the best model."""

    intervals: Intervals = Intervals()
    calibration: Calibration | None = None
    new_node: NewNode | None = None
    warnings: list[str]


class Outcome(BaseModel):
    """What the results of searches and trainings have in common."""

    task: Task = "classification"
    metric: Metric
    higher_is_better: bool = True
    positive: str | None  # The class of interest, where there are two.
    inductive: bool
    device: str
    # False if some latencies are the estimates that were taken beside other tasks.
    timed_alone: bool = True
    # The FastRP embedding that the models read beside the graph's own features.
    structure: Recipe | None = None
    # Through linked tables, the most telling first. A model reads the first few of them.
    paths: list[PathUse] = []
    # What its models could read beside the features.
    extras: tuple[Extra, ...] = Field((), exclude_if=lambda given: not given)
    # Only where the graph outgrew a worker. Latencies are then scaled up from a sample of it.
    traffic: Traffic | None = None
    best: ModelRecord
    # Older jobs have none, and their models stay uncalibrated.
    assessment: Assessment | None = None


class SearchOutcome(Outcome):
    trials: int
    failed_trials: int
    architectures: int
    stopped_by: Literal["trials", "time_limit", "space"]
    objectives: list[ObjectiveName]
    reference_point: list[float] | None
    front: list[ModelRecord]  # By rising validation error.
    finalists: list[ModelRecord]  # By rising mean validation error.
    baselines: dict[str, ModelRecord]
    baselines_kept: bool = False  # Older searches have no weights for them.


class TrainOutcome(Outcome, SeedSummary):
    pass
