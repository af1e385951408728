"""What follows a search's trials: the front is timed, and finalists are retrained and blended."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Generic

from pasca.errors import JobFailedError
from pasca.jobs.trials.loop import Trials
from pasca.jobs.trials.models import Model, Scored, summarise, task_key, timings_of, with_timings
from pasca.jobs.trials.selection import ESTIMATE_SLACK, candidates_for, front_of, leaders, within
from pasca.jobs.trials.spec import MOST_CLOSE
from pasca.jobs.waiting import gather
from pasca.model_id import ModelId

# Exact timings can bring other models onto the front, which must then be timed too.
_MOST_TIMING_ROUNDS = 20
_QUICK_MS = 20


@dataclass(frozen=True)
class Chosen(Generic[Model]):
    """The fields that the result of every search has."""

    trials: int
    failed_trials: int
    timed_alone: bool
    front: list[Model]
    best: Model
    finalists: list[Model]
    baselines: dict[str, Model]


def choose(trials: Trials[Model]) -> Chosen[Model]:
    """Only the weights of the front, the finalists and the baselines are kept."""
    job, limit = trials.job, trials.max_latency_ms
    front, finalists = _timed(trials)
    baselines: dict[str, Model] = {}
    if finalists:
        finalists, baselines = _retrained(trials, _shortlist(trials, finalists))
    blended = trials.family.blend(finalists, _deadline(trials)) if finalists else None
    later = [*finalists, *baselines.values(), *([blended.model] if blended else [])]
    timings = timings_of(job.tasks.values())
    if untimed := [each for each in later if each.id not in timings]:
        trials.family.time_alone(untimed, _deadline(trials))
        timings = timings_of(job.tasks.values())
    finalists = with_timings(finalists, timings)
    baselines = dict(zip(baselines, with_timings(baselines.values(), timings), strict=True))
    front = front_of(front + finalists, trials.objectives)  # Some are timed only now.
    if blended and (blend := within(with_timings([blended.model], timings), limit)):
        front = front_of(front + blend, trials.objectives)
        if blended.wins:  # It takes the place of the last finalist that is no part of it.
            spare = [model for model in finalists if model.id not in blended.members] or finalists
            finalists = blend + [model for model in finalists if model is not spare[-1]]
    retrained, kept = {model.id: model for model in finalists}, front + finalists
    job.discard_artefacts(job.artefacts() - {task_key(m.id) for m in (*kept, *baselines.values())})
    return Chosen(
        trials=len(trials.models),
        failed_trials=sum(not models for models in trials.models.values()),
        timed_alone=all(model.id in timings for model in kept),
        front=[retrained.get(model.id, model) for model in front],
        best=(finalists or front)[0],
        finalists=finalists,
        baselines=baselines,
    )


def _deadline(trials: Trials[Model]) -> float:
    return trials.spec.time_limit or math.inf


def _shortlist(trials: Trials[Model], finalists: list[Model]) -> list[Model]:
    """Under a latency limit, only the models that were timed are known to be within it."""
    count = trials.spec.finalists
    if not trials.max_latency_ms:
        finalists = leaders(trials.kept_models(), candidates_for(count))
    return trials.family.shortlist(finalists, count, _deadline(trials))


def _timed(trials: Trials[Model]) -> tuple[list[Model], list[Model]]:
    """The front, with latencies that were timed alone, and the best trials' models."""

    def best_within(limit: float | None) -> tuple[list[Model], list[Model]]:
        models = within(with_timings(kept, timings), limit)
        return front_of(models, trials.objectives), leaders(models, trials.spec.finalists)

    kept, limit = trials.kept_models(), trials.max_latency_ms
    if not kept:
        raise JobFailedError("The weights of this search's trials are missing.")
    for rounds_left in reversed(range(_MOST_TIMING_ROUNDS)):
        timings = timings_of(trials.job.tasks.values())
        front, finalists = best_within(limit)
        # A model that was estimated at just over the limit may prove to be within it.
        near_misses = chain(*best_within(limit * ESTIMATE_SLACK)) if limit else ()
        # Without a limit, finalists do not depend on their latency, and are timed once chosen.
        chosen = [*front, *finalists, *near_misses] if limit else front
        if not rounds_left or all(model.id in timings for model in chosen):
            break
        # Quick models are timed again beside the newcomers, so that all meet the same conditions.
        due = [model for model in chosen if timings.get(model.id, 0) < _QUICK_MS]
        if not trials.family.time_alone(due, _deadline(trials)):
            break
    if not front:
        fastest = min(model.latency_ms for model in with_timings(trials.scored(), timings))
        raise JobFailedError(
            f"No model was within {limit:g} ms; the fastest took {fastest:.3g} ms."
        )
    return front, finalists


def _retrained(
    trials: Trials[Model], finalists: list[Model]
) -> tuple[list[Model], dict[str, Model]]:
    """The finalists, best first, and the baselines.

    The training that made a model a finalist was chosen for its luck, so its mean leaves it out.
    """
    job, family, spec = trials.job, trials.family, trials.spec
    named = {ModelId.parse(model.id).within_job: model for model in finalists}
    runs: dict[str, dict[str, Model]] = defaultdict(dict)

    def retrain(names: Iterable[str], seeds: int) -> dict[str, Model]:
        keys = family.retrain({name: named[name] for name in names}, seeds)
        for task in gather(job, keys, "Finalists", _deadline(trials), trials.best_score):
            runs[task.key.rpartition("-")[0]][task.key] = family.models_of(task)[0]
        return {
            name: named.get(name, models[0]).model_copy(update={"retrained": summarise(models)})
            for name in (*named, *family.baselines)
            if (models := list(runs[name].values()))
        }

    close: Iterable[str] = named
    if spec.retrain == "close" and spec.seeds > 1:
        once = {name: model for name, model in retrain(named, 1).items() if name in named}
        favourites = family.favourites()
        close = [name for name, model in once.items() if model.id in favourites] or _close(once)
    summarised = retrain(close, spec.seeds)
    baselines = {name: summarised.pop(name) for name in family.baselines if name in summarised}
    order = sorted(summarised, key=lambda name: (name not in close, _mean_error(summarised[name])))
    return [summarised[name] for name in order], baselines


def _close(once: Mapping[str, Scored]) -> list[str]:
    """The best by its two trainings, and its likeliest rival, if there is one.

    That is the head of the shortlist, since two scores can both be lucky. Or else it is the next
    best, if that lies within the luck of a seed.
    """
    pairs = {name: (each.objective("error"), _mean_error(each)) for name, each in once.items()}
    luck = statistics.fmean([abs(own - fresh) for own, fresh in pairs.values()] or [0])
    errors = {name: statistics.fmean(pair) for name, pair in pairs.items()}
    best = sorted(errors, key=errors.__getitem__)[:MOST_CLOSE]
    if best and (first := next(iter(once))) != best[0]:
        return [best[0], first]
    return [name for name in best if errors[name] <= errors[best[0]] + luck / 2]


def _mean_error(model: Scored) -> float:
    mean = (model.retrained or model).val_score
    return model.model_copy(update={"val_score": mean}).objective("error")
