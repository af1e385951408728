"""The values that a search may give each field."""

import math
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any, get_args

from pydantic import ValidationError

from pasca.errors import InputError
from pasca.graph.blocks import Extra
from pasca.sgap.architecture import (
    MAX_LABEL_STEPS,
    MAX_PATHS,
    MAX_STEPS,
    NO_CONSISTENCY,
    NOT_ADAPTIVE,
    OPTIONAL_FIELDS,
    PRESETS,
    WIDER_FIELDS,
    Architecture,
    Design,
    FeatureScaling,
    GraphAggregator,
    HeadName,
    InputEncoding,
    MessageAggregator,
    Settings,
    Statistics,
    canonical,
    is_wider,
)
from pasca.sgap.shape import Shape
from pasca.sgap.stages import noisy_pass_effort
from pasca.sgap.wide_features import WITH_MANY_TOKENS, reduced_point, suits
from pasca.suggest.space import Categorical, Ordinal, Point, Space

Choices = dict[str, tuple[Any, ...]]

_POST_FIELDS = ("post_steps", "post_aggregator")
_LOGARITHMIC = (
    "hidden_size",
    "learning_rate",
    "weight_decay",
    "epochs",
    "patience",
    "batch_size",
    "paths",
)

_PAPER_AGGREGATORS = ("aug_na", "ppr_0.1", "ppr_0.2", "ppr_0.3", "triangle")
_TABLE_1: Choices = {
    "pre_steps": tuple(range(MAX_STEPS + 1)),
    "pre_aggregator": _PAPER_AGGREGATORS,
    "message_aggregator": get_args(MessageAggregator),
    "transform_steps": tuple(range(1, MAX_STEPS + 1)),
    "post_steps": tuple(range(MAX_STEPS + 1)),
    "post_aggregator": _PAPER_AGGREGATORS,
}
_SEARCHED: Choices = _TABLE_1 | {
    "pre_aggregator": (*_PAPER_AGGREGATORS, "symmetric"),
    "post_aggregator": (*_PAPER_AGGREGATORS, "symmetric"),
    "hidden_size": (16, 32, 64, 128, 256),
    "learning_rate": (0.003, 0.01, 0.03, 0.1),
    "dropout": (0.0, 0.1, 0.3, 0.5, 0.7),
    "input_dropout": (0.0, 0.2, 0.5, 0.8),
    "weight_decay": (0.0, 1e-5, 1e-4, 5e-4, 2e-3, 1e-2),
    "feature_scaling": get_args(FeatureScaling),
}
_WITH_SCARCE_LABELS: Choices = {"consistency": (0.0, 0.3, 1.0), "node_dropout": (0.0, 0.5)}
_WITH_FEW_COLUMNS: Choices = {
    "pre_aggregator": get_args(GraphAggregator),
    "statistics": get_args(Statistics),
    "head": get_args(HeadName),
    "epochs": (200, 600),
}
_WITH_LABELS: Choices = {
    "label_steps": tuple(range(MAX_LABEL_STEPS + 1)),
    "correction": (0.0, 0.3, 0.7, 1.0),
}
_PATH_COUNTS = (0, 1, 2, 4, 8, 16, MAX_PATHS)
_WITHOUT_HOPS: Choices = {
    "pre_steps": (0,),
    "pre_aggregator": ("aug_na",),
    "message_aggregator": ("none",),
    "post_steps": (0,),
    "statistics": ("none",),
}
_LAYERS_WITHOUT_HOPS = tuple(range(1, 7))
# Beyond these, trees take many times as long to train.
_RANGES_OF_TREES: dict[str, tuple[Any, Any]] = {
    "pre_steps": (0, 4),
    "transform_steps": (1, 8),
    "learning_rate": (0.03, 0.1),
}
_RANGES_OF_RESIDUALS = {"transform_steps": (2, 4), "learning_rate": (0.003, 0.03)}
_RANGES_OF_CONSISTENCY = {"transform_steps": (1, 3), "learning_rate": (0.01, 0.1)}
# Its validation score has levelled off by then, and only jitters on.
_LENGTH_OF_CONSISTENCY = {"epochs": 80, "patience": 25}
# A step of this effort takes a core about a twentieth of a second.
_MOST_NOISY_EFFORT = 10**9
# The ranges of the paper's Appendix A.4.
TUNED_SETTINGS: Choices = {
    "hidden_size": (8, 16, 32, 64, 128, 256, 512),
    "learning_rate": (1e-3, 5e-3, 1e-2, 5e-2, 1e-1, 2e-1),
    "dropout": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9),
    "weight_decay": (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1),
    "feature_scaling": get_args(FeatureScaling),
}


def resolve_space(
    space: str | Mapping[str, Any],
    fixed: Settings,
    unbalanced: bool,
    scarce: bool = False,
    tabular: bool = False,
    paths: range = range(1),
    has_hops: bool = True,
    labels: bool = False,
    many_tokens: bool = False,
    extras: Collection[Extra] = (),
) -> Choices:
    """The choices of `default`, `paper`, or either one narrowed by a space file's fields.

    `paths` are the numbers of them that a model could read, and `extras` those that suit the graph.
    """
    narrowed = {"base": space} if isinstance(space, str) else dict(space)
    base = narrowed.pop("base", "default")
    if base not in ("default", "paper"):
        raise InputError(f"The space's base must be default or paper, not {base!r}.")
    choices: Choices = {name: (value,) for name, value in fixed}
    choices = _TABLE_1 | choices | (_SEARCHED if base == "default" else {})
    choices |= {name: (usual,) for name, usual in OPTIONAL_FIELDS.items()}
    if base == "default" and many_tokens and suits(narrowed):
        choices |= WITH_MANY_TOKENS
    if base == "default" and labels:
        choices |= _WITH_LABELS
    if base == "default" and tabular:
        choices |= _WITH_FEW_COLUMNS
    if base == "default" and "head" not in narrowed:  # Who names the heads gets just those.
        choices |= {"input_encoding": get_args(InputEncoding)} if tabular else {}
        choices |= dict.fromkeys(extras, (False, True))
    if base == "default" and unbalanced:
        choices["class_weights"] = ("none", "balanced")
    if base == "default" and scarce:
        choices |= _WITH_SCARCE_LABELS
    if base == "default" or not has_hops:
        # With neither hops nor paths a model ignores the graph, as the baseline `mlp` does.
        choices["paths"] = _nearest_counts(_PATH_COUNTS[0 if has_hops else 1 :], paths)
    if base == "default" and not has_hops:
        choices["transform_steps"] = _LAYERS_WITHOUT_HOPS
    for name, wanted in narrowed.items():
        if name not in choices:
            raise InputError(f"The space has no field {name!r}; it has {', '.join(choices)}.")
        choices[name] = _values(name, wanted)
    if not has_hops:
        choices |= _WITHOUT_HOPS
    if paths.stop > 1:
        choices["paths"] = _nearest_counts(choices["paths"], paths)
    has_hidden = choices["head"] != ("trees",) and choices["transform_steps"] != (1,)
    if has_hidden and 0 in choices["hidden_size"]:
        raise InputError("The space's hidden_size must be at least 1.")
    if choices["message_aggregator"] == ("adaptive",):
        if any(usual not in choices[name] for name, usual in WIDER_FIELDS.items()):
            raise InputError(f"The space's {NOT_ADAPTIVE}.")
        choices |= {name: (usual,) for name, usual in WIDER_FIELDS.items()}
    return choices


def _nearest_counts(wanted: tuple[int, ...], possible: range) -> tuple[int, ...]:
    return tuple(sorted({sorted([possible[0], count, possible[-1]])[1] for count in wanted}))


def _values(name: str, wanted: Any) -> tuple[Any, ...]:
    if isinstance(wanted, Mapping):
        wanted = _within(name, wanted)
    listed = wanted if isinstance(wanted, list | tuple) else [wanted]
    if not listed:
        raise InputError(f"The space leaves no value for {name}.")
    return tuple(sorted({_checked(name, value) for value in listed}))


def _within(name: str, bounds: Mapping[str, Any]) -> list[Any]:
    offered = (WITH_MANY_TOKENS | _SEARCHED | _WITH_SCARCE_LABELS | _WITH_LABELS).get(name, ("",))
    if isinstance(offered[0], str) or not bounds or set(bounds) - {"min", "max"}:
        or_range = "" if isinstance(offered[0], str) else ", or min and max"
        raise InputError(f"The space's {name} takes a value or a list of values{or_range}.")
    low = _checked(name, bounds.get("min", offered[0]))
    high = _checked(name, bounds.get("max", offered[-1]))
    within = [value for value in offered if low <= value <= high]
    if not within:
        raise InputError(
            f"The space's {name} has none of its usual values ({', '.join(map(str, offered))}) "
            "in that range; list the values that you want."
        )
    return within


def _checked(name: str, value: Any) -> Any:
    try:
        if name in Settings.model_fields:
            return getattr(Settings.model_validate({name: value}), name)
        # Beside steps, no field is replaced by its canonical value.
        return getattr(Architecture(**{"pre_steps": 1, "post_steps": 1, name: value}), name)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input", "it")
        raise InputError(f"The space's {name} cannot be {value!r}: {reason}.") from None


def post_choices(choices: Choices) -> list[Point]:
    """Every distinct post-processing, cheapest first. A trial scores them all."""
    combinations = product(*(choices[name] for name in _POST_FIELDS))
    points = (canonical(dict(zip(_POST_FIELDS, values, strict=True))) for values in combinations)
    return list({tuple(point.values()): point for point in points}.values())


def training_space(choices: Choices, shape: Shape | None = None) -> Space:
    """The space in which a point is one training, and post-processing comes free.

    Where consistency is optional, it is kept for designs that pass quickly over a graph of this
    `shape`. None stands for a graph that no one worker passes over.
    """

    def affordable(point: Point) -> Point:
        point = canonical(_workable(point, choices) if is_wider(point) else point)
        if point["consistency"] and 0 in choices["consistency"]:
            effort = noisy_pass_effort(Design.from_point(point), shape) if shape else math.inf
            if effort > _MOST_NOISY_EFFORT:
                point.update(NO_CONSISTENCY)
            else:
                point = _briefer(_within_ranges(point, choices, _RANGES_OF_CONSISTENCY), choices)
        return canonical(reduced_point(point, choices, shape is not None))

    return Space(_fields(_trained(choices)), affordable, post_choices(choices))


def _trained(choices: Choices) -> Choices:
    """The fields of a training. A wider field that is never used stays out, with its draws."""
    unused = [name for name, usual in OPTIONAL_FIELDS.items() if choices.get(name) == (usual,)]
    return {
        name: values for name, values in choices.items() if name not in (*_POST_FIELDS, *unused)
    }


def _workable(point: Point, choices: Choices) -> Point:
    """A point with trees or statistics, moved off the values that do not suit them."""
    if point["message_aggregator"] == "adaptive":
        others = [name for name in choices["message_aggregator"] if name != "adaptive"]
        point = point | {"message_aggregator": "concat" if "concat" in others else others[0]}
    ranges = {"trees": _RANGES_OF_TREES, "residual": _RANGES_OF_RESIDUALS}
    return _within_ranges(point, choices, ranges.get(str(point.get("head")), {}))


def _within_ranges(point: Point, choices: Choices, ranges: Mapping[str, tuple[Any, Any]]) -> Point:
    """A user who lists other values than the usual ones means them."""
    return point | {
        name: sorted([low, point[name], high])[1]
        for name, (low, high) in ranges.items()
        if choices[name] in (_SEARCHED[name], _LAYERS_WITHOUT_HOPS)
    }


def _briefer(point: Point, choices: Choices) -> Point:
    usual = Settings()
    return point | {
        name: length
        for name, length in _LENGTH_OF_CONSISTENCY.items()
        if getattr(usual, name) in choices[name]
    }


def paper_space() -> Space:
    """Table 1, with one architecture a point."""
    return Space(_fields(_TABLE_1), canonical)


def nearest_point(choices: Choices, wanted: Point) -> Point:
    """The training in the space that is most like `wanted`."""

    def nearest(name: str) -> Any:
        if isinstance(target := wanted[name], str):
            return target if target in choices[name] else choices[name][0]
        return min(choices[name], key=lambda value: abs(value - target))

    return canonical({name: nearest(name) for name in _trained(choices)})


def _fields(choices: Choices) -> dict[str, Categorical | Ordinal]:
    return {
        name: Categorical(values)
        if isinstance(values[0], str | bool)
        else Ordinal(values, log=name in _LOGARITHMIC)
        for name, values in choices.items()
    }


def largest_of_trees(paths: int = 0) -> Design:
    """The design with trees that needs the most memory, of those that a search tries unasked."""
    largest = {name: high for name, (_, high) in _RANGES_OF_TREES.items()}
    return Design.from_point(
        dict(PRESETS["trees"]) | largest | {"statistics": "moments", "epochs": 600, "paths": paths}
    )
