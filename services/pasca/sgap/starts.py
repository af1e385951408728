"""The points with which a search starts, chosen by what the graph has put into its space."""

from pasca.sgap.architecture import MAX_LABEL_STEPS, PRESETS, Settings, settings_for
from pasca.sgap.space import Choices, nearest_point
from pasca.suggest.space import Point


def starting_points(choices: Choices, usual: Settings) -> list[Point]:
    """Presets that span the space: fast, light and heavy in regularisation, near and far."""
    light: Point = {"dropout": 0.3, "input_dropout": 0.0, "weight_decay": 1e-5}
    heavy: Point = {"input_dropout": 0.5, "weight_decay": 2e-3, "feature_scaling": "row"}
    starts: list[tuple[str, Point]] = [
        ("mlp", {"transform_steps": 1}),
        ("gbp", heavy | {"pre_steps": 6, "pre_aggregator": "symmetric"}),
        ("sign", light | {"transform_steps": 3, "hidden_size": 128, "feature_scaling": "none"}),
        ("pasca-v2", {}),
        ("pasca-v1", {"pre_steps": 8}),
        ("pasca-appnp", {"hidden_size": 32}),
    ]
    if "trees" in choices["head"]:  # Second and third, since they often win within seconds.
        rich: Point = {"pre_steps": 3, "statistics": "moments", "epochs": 600}
        rich |= {"learning_rate": 0.03, "input_dropout": 0.8, "dropout": 0.1, "weight_decay": 5e-4}
        starts[1:1] = [("trees", rich), ("trees", rich | {"fastrp": True, "transform_steps": 4})]
    if "residual" in choices["head"]:
        deep: Point = {"head": "residual", "input_encoding": "quantile", "transform_steps": 3}
        deep |= {"pre_aggregator": "neighbours", "statistics": "moments", "dropout": 0.3}
        starts[3:3] = [("sign", light | deep | {"fastrp": True, "weight_decay": 1e-4})]
    if most := max(choices["paths"]):
        starts = _with_paths(starts, most, any(choices["pre_steps"]))
    if any(choices["consistency"]):
        noisy: Point = {"hidden_size": 32, "consistency": 1.0, "node_dropout": 0.5}
        noisy |= {"learning_rate": 0.03}
        grand: Point = noisy | {"pre_aggregator": "symmetric", "message_aggregator": "mean"}
        # The linear one is quick enough for graphs on which the others must do without.
        linear: Point = {"transform_steps": 1, "learning_rate": 0.1, "weight_decay": 1e-4}
        starts += [
            ("gbp", grand | linear | {"pre_steps": 2, "pre_aggregator": "ppr_0.1"}),
            ("gbp", grand | {"pre_steps": 2, "consistency": 0.3, "weight_decay": 1e-4}),
            ("gbp", grand | heavy | {"pre_steps": 8}),
            ("pasca-v2", noisy | heavy),
        ]
    if any(choices["components"]):
        narrow: Point = {"components": 256, "input_dropout": 0.2}
        starts = [
            (name, changes | narrow if PRESETS[name].pre_steps else changes)
            for name, changes in starts
        ]
    # A start would lose its gate or its consistency to these.
    cells: Point = {"blanks": True, "codes": True}
    starts = [
        (name, changes if name == "pasca-v2" or "consistency" in changes else changes | cells)
        for name, changes in starts
    ]
    if any(choices["label_steps"] + choices["correction"]):
        starts = [(name, changes | _label_start(name, changes)) for name, changes in starts]
    return [
        nearest_point(
            choices, dict(PRESETS[name]) | dict(settings_for(PRESETS[name], usual)) | changes
        )
        for name, changes in starts
    ]


def _label_start(name: str, changes: Point) -> Point:
    """Labels as inputs need many of them, and the correction suits any model."""
    if name in ("trees", "sign", "pasca-v1"):
        return {"label_steps": MAX_LABEL_STEPS if changes else 1}
    return {"correction": 1.0 if name in ("mlp", "pasca-v2") else 0.7}


def _with_paths(
    starts: list[tuple[str, Point]], most: int, has_hops: bool
) -> list[tuple[str, Point]]:
    """Most read every path. A few read fewer, or keep to the merged edges."""
    fewer = {"gbp": 0 if has_hops else 2, "pasca-v2": 0 if has_hops else 4, "pasca-appnp": 1}
    return [(name, changes | {"paths": fewer.get(name, most)}) for name, changes in starts]
