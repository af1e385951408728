"""Choosing among models. Nothing here reads a test score."""

from collections.abc import Iterable, Sequence

import numpy as np

from pasca.jobs.trials.models import Model, task_key
from pasca.sgap.records import ObjectiveName
from pasca.suggest.pareto import pareto_mask

# An estimated latency may prove this much too high when the model is timed alone.
ESTIMATE_SLACK = 1.5
_KEPT_LAYERS = 3


def ranked(models: Iterable[Model]) -> list[Model]:
    """Best first. Ties go to the cheaper model, since cost repeats exactly and latency does not."""
    return sorted(models, key=lambda m: (m.objective("error"), m.objective("cost"), m.id))


def within(models: Iterable[Model], max_latency_ms: float | None) -> list[Model]:
    return [
        model for model in models if max_latency_ms is None or model.latency_ms <= max_latency_ms
    ]


def front_of(models: Iterable[Model], objectives: Sequence[ObjectiveName]) -> list[Model]:
    ordered = ranked(models)
    values = np.array([[model.objective(name) for name in objectives] for model in ordered])
    mask = pareto_mask(values.reshape(-1, len(objectives)))
    return [model for model, is_on_front in zip(ordered, mask, strict=True) if is_on_front]


def leaders(models: Iterable[Model], count: int) -> list[Model]:
    """The best model of each of the best trials: one trial's models are too alike to compare."""
    by_trial: dict[str, Model] = {}
    for model in ranked(models):
        by_trial.setdefault(task_key(model.id), model)
    return list(by_trial.values())[:count]


def candidates_for(finalists: int) -> int:
    """How many of the best trials the finalists are chosen from."""
    return 3 * finalists + 1


def contenders(
    models: Sequence[Model],
    objectives: Sequence[ObjectiveName],
    max_latency_ms: float | None,
    finalists: int,
) -> set[str]:
    """The trials that may yet end on the front or as finalists, once latencies are exact."""
    kept: set[str] = set()
    for slack in (1 / ESTIMATE_SLACK, ESTIMATE_SLACK) if max_latency_ms else (1,):
        rest = within(models, max_latency_ms and max_latency_ms * slack)
        chosen = {task_key(model.id) for model in leaders(rest, candidates_for(finalists))}
        for _ in range(_KEPT_LAYERS):
            layer = {task_key(model.id) for model in front_of(rest, objectives)}
            rest = [model for model in rest if task_key(model.id) not in layer]
            chosen |= layer
        kept |= chosen
    return kept
