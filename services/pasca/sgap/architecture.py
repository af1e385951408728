"""One point of PaSca's Table 1, and the settings that it is trained with."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pasca.graph.blocks import EXTRAS, Block, Extra
from pasca.phrases import counted

GraphAggregator = Literal[
    "aug_na", "ppr_0.1", "ppr_0.2", "ppr_0.3", "triangle", "symmetric", "neighbours"
]
# What a head reads of a node's neighbours beside the hops. Each has all that the one before has.
Statistics = Literal["none", "degree", "extremes", "moments"]
HeadName = Literal["mlp", "residual", "trees"]
InputEncoding = Literal["none", "quantile"]
MessageAggregator = Literal["none", "mean", "max", "concat", "weighted", "adaptive"]
FeatureScaling = Literal["none", "row", "standard"]
# One post-processing: its aggregator and its steps.
Post = tuple[GraphAggregator, int]

# A PageRank's share is that of its restart.
AGGREGATOR_WORDS: dict[GraphAggregator, str] = {
    "aug_na": "random walk",
    "ppr_0.1": "PageRank 10%",
    "ppr_0.2": "PageRank 20%",
    "ppr_0.3": "PageRank 30%",
    "triangle": "triangles",
    "symmetric": "GCN average",
    "neighbours": "neighbours' mean",
}
STATISTICS_WORDS: dict[Statistics, str] = {
    "none": "",
    "degree": "degree",
    "extremes": "degree, max, min",
    "moments": "degree, max, min, sum, deviation",
}
MAX_STEPS = 10
MAX_PATHS = 48
MAX_LABEL_STEPS = 3
MAX_COMPONENTS = 1024
# Fewer rows than this give gradients that are mostly noise.
_LEAST_BATCH = 64
_BATCH = 2048
Steps = Annotated[int, Field(ge=0, le=MAX_STEPS)]
NO_CONSISTENCY = {"consistency": 0.0, "node_dropout": 0.0}
# Each with the value that the paper's models have, at which it is left out of documents.
WIDER_FIELDS: dict[str, object] = {
    "statistics": "none",
    "head": "mlp",
    "paths": 0,
    "label_steps": 0,
    "input_encoding": "none",
} | dict.fromkeys(map(str, EXTRAS), False)
NOT_ADAPTIVE = "adaptive messages need the head mlp, and go with no other input or encoding"
# The same, with those that suit every input and head.
OPTIONAL_FIELDS = WIDER_FIELDS | {"correction": 0.0, "components": 0}


def is_wider(fields: Mapping[str, Any]) -> bool:
    """Whether a model has an input or a head that the paper's lack."""
    return any(fields.get(name, usual) != usual for name, usual in WIDER_FIELDS.items())


def canonical(fields: dict[str, Any]) -> dict[str, Any]:
    """Give fields that have no effect one fixed value, so that equal models are equal."""
    unused: dict[str, Any] = {}
    if fields.get("pre_steps") == 0:
        unused |= {"pre_aggregator": "aug_na", "message_aggregator": "none"}
    if fields.get("post_steps") == 0:
        unused |= {"post_aggregator": "aug_na"}
    if fields.get("head") == "trees":
        unused |= {"hidden_size": 0, "batch_size": _BATCH, "class_weights": "none"}
        unused |= {"input_encoding": "none"}
    elif fields.get("transform_steps") == 1:
        unused |= {"hidden_size": 0, "dropout": 0.0, "head": "mlp"}
    # Consistency propagates at every step, which is cheap only where it can project first.
    lacks_linear_hops = fields.get("pre_steps") == 0 or fields.get("message_aggregator") == "max"
    if lacks_linear_hops or is_wider(fields | unused) or fields.get("consistency") == 0:
        unused |= NO_CONSISTENCY
    # Components fold into a linear first layer. Consistency multiplies the features themselves.
    now = fields | unused
    if (
        now.get("message_aggregator") == "max"
        or now.get("head") == "trees"
        or now.get("input_encoding") == "quantile"
        or now.get("consistency")
    ):
        unused |= {"components": 0}
    return {name: unused.get(name, value) for name, value in fields.items()}


class Architecture(BaseModel):
    """Propagate features, combine the hops, apply a head, then propagate the predictions."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pre_steps: Steps = 0
    pre_aggregator: GraphAggregator = "aug_na"
    message_aggregator: MessageAggregator = "none"
    transform_steps: int = Field(2, ge=1, le=MAX_STEPS)  # Layers, or the depth of trees.
    post_steps: Steps = 0
    post_aggregator: GraphAggregator = "aug_na"
    statistics: Statistics = Field("none", exclude_if=lambda given: given == "none")
    head: HeadName = Field("mlp", exclude_if=lambda given: given == "mlp")
    # How many of the job's paths through linked tables it reads, from the most telling.
    paths: int = Field(0, ge=0, le=MAX_PATHS, exclude_if=lambda given: not given)
    # Hops of other nodes' training labels, as inputs.
    label_steps: int = Field(0, ge=0, le=MAX_LABEL_STEPS, exclude_if=lambda given: not given)
    # The share of the head's errors on training nodes that passes along an edge.
    correction: float = Field(0.0, ge=0, le=1, exclude_if=lambda given: not given)
    # What a network makes of each of its inputs before it reads them.
    input_encoding: InputEncoding = Field("none", exclude_if=lambda given: given == "none")
    # Whether it reads each of the `EXTRAS`.
    blanks: bool = Field(False, exclude_if=lambda given: not given)
    codes: bool = Field(False, exclude_if=lambda given: not given)
    fastrp: bool = Field(False, exclude_if=lambda given: not given)

    @model_validator(mode="after")
    def _take_canonical_form(self) -> Self:
        self.__dict__.update(canonical(self.__dict__))
        if self.message_aggregator == "adaptive" and is_wider(self.__dict__):
            raise ValueError(NOT_ADAPTIVE)
        return self

    @property
    def post(self) -> Post:
        return self.post_aggregator, self.post_steps

    @property
    def reads_labels(self) -> bool:
        return bool(self.label_steps or self.correction)

    @property
    def extras(self) -> tuple[Extra, ...]:
        return tuple(name for name in EXTRAS if getattr(self, name))

    @property
    def blocks(self) -> tuple[Block, ...]:
        """What it reads beside the features, in that order."""
        return (*self.extras, *range(self.paths))

    def __str__(self) -> str:
        kind = "residual layers" if self.head == "residual" else "layers"
        layers = "linear" if self.transform_steps == 1 else f"{self.transform_steps} {kind}"
        if self.head == "trees":
            layers = f"trees of depth {self.transform_steps}"
        before = _hops(self.pre_steps, self.pre_aggregator)
        if self.message_aggregator != "none":
            before += f", {self.message_aggregator}"
        after = _hops(self.post_steps, self.post_aggregator)
        inputs = [before] * bool(self.pre_steps) + [STATISTICS_WORDS[self.statistics]]
        inputs += [counted(self.paths, "path")] * bool(self.paths)
        inputs += [f"{counted(self.label_steps, 'hop')} of labels"] * bool(self.label_steps)
        inputs += map(EXTRAS.__getitem__, self.extras)
        quantiles = "quantiles" * (self.input_encoding == "quantile")
        stages = [" + ".join(filter(None, inputs)), quantiles, layers]
        stages += [f"correction {self.correction:.0%}"] * bool(self.correction)
        return " > ".join(filter(None, [*stages, after * bool(self.post_steps)]))


def _hops(steps: int, aggregator: GraphAggregator) -> str:
    return f"{counted(steps, 'hop')} ({AGGREGATOR_WORDS[aggregator]})"


class Settings(BaseModel):
    """How an architecture is trained."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    hidden_size: int = Field(64, ge=0, le=4096, description="0 where there is no hidden layer")
    learning_rate: float = Field(0.01, gt=0)
    dropout: float = Field(0.5, ge=0, lt=1)
    input_dropout: float = Field(0.0, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    feature_scaling: FeatureScaling = "none"
    class_weights: Literal["none", "balanced"] = "none"
    epochs: int = Field(200, ge=1, le=1_000_000)
    patience: int = Field(40, ge=1, description="Epochs without a better validation score")
    batch_size: int = Field(_BATCH, ge=1)
    consistency: float = Field(0.0, ge=0, description="The weight of the loss on all nodes")
    node_dropout: float = Field(0.0, ge=0, lt=1, description="0 without consistency")
    components: int = Field(
        0,
        ge=0,
        le=MAX_COMPONENTS,
        description="Train on this many components of the features; 0 for the features themselves",
        exclude_if=lambda given: not given,
    )


def usual_settings(sparse_features: bool, batch_rows: int | None = None) -> Settings:
    """Where settings start. `batch_rows` asks for smaller batches than the default."""
    usual = Settings()
    if sparse_features:  # Mostly bags of words, with far more columns than training rows.
        usual = Settings(feature_scaling="row", input_dropout=0.5)
    rows = min(usual.batch_size, max(_LEAST_BATCH, batch_rows or usual.batch_size))
    return usual.model_copy(update={"batch_size": rows})


def settings_for(architecture: Architecture, usual: Settings) -> Settings:
    """Trees start from what LightGBM does by default, with early stopping."""
    if architecture.head != "trees":
        return usual
    return Settings(learning_rate=0.1, dropout=0.0, weight_decay=0.0)


class Design(BaseModel):
    """Everything that defines a model but its weights."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Architecture
    settings: Settings = Settings()

    @model_validator(mode="after")
    def _take_canonical_form(self) -> Self:
        fields = canonical(self.point())
        has_hidden = self.architecture.head != "trees" and self.architecture.transform_steps > 1
        if has_hidden and not fields["hidden_size"]:
            raise ValueError("hidden_size must be at least 1 in a model of several layers")
        self.__dict__["settings"] = Settings(
            **{name: fields[name] for name in Settings.model_fields}
        )
        return self

    @classmethod
    def from_point(cls, point: dict[str, Any]) -> Self:
        architecture = {name: point[name] for name in point if name in Architecture.model_fields}
        settings = {name: point[name] for name in point if name not in architecture}
        return cls.model_validate({"architecture": architecture, "settings": settings})

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        return self.from_point(self.point() | dict(changes))

    def point(self) -> dict[str, Any]:
        return dict(self.architecture) | dict(self.settings)


def _preset(pre: Any, layers: int, post: Any = (0, "aug_na")) -> Architecture:
    values = (*pre, layers, *post)
    return Architecture(**dict(zip(Architecture.model_fields, values, strict=False)))


_NO_HOPS = (0, "aug_na", "none")

# Tables 2 and 3. Table 2 leaves the numbers of steps open: those are this project's choice.
PRESETS = {
    "mlp": _preset(_NO_HOPS, layers=2),
    "sgc": _preset((2, "aug_na", "none"), layers=1),
    "sign": _preset((3, "aug_na", "concat"), layers=1),
    "s2gc": _preset((10, "ppr_0.1", "mean"), layers=1),
    "gbp": _preset((4, "aug_na", "weighted"), layers=2),
    "pasca-appnp": _preset(_NO_HOPS, layers=2, post=(10, "ppr_0.1")),
    "pasca-v1": _preset((3, "ppr_0.1", "weighted"), layers=2),
    "pasca-v2": _preset((6, "aug_na", "adaptive"), layers=2),
    "pasca-v3": _preset((6, "aug_na", "adaptive"), layers=3, post=(4, "ppr_0.3")),
    # What a data scientist would write: trees on a node's columns, its degree, and its neighbours'
    # means, maxima and minima.
    "trees": Architecture(
        pre_steps=1,
        pre_aggregator="neighbours",
        message_aggregator="concat",
        statistics="extremes",
        head="trees",
        transform_steps=6,
    ),
}
