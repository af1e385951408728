"""A search: trials, then the front timed alone, then the finalists against the baselines."""

from collections.abc import Collection
from dataclasses import replace

from pasca.graph.blocks import EXTRAS, Extra
from pasca.graph.graph import Graph
from pasca.jobs.context import JobContext
from pasca.jobs.datasets import Datasets
from pasca.jobs.graph_arrays import as_read, extras_in
from pasca.jobs.runner import Runner
from pasca.jobs.search.family import ThriftyModels
from pasca.jobs.search.results import write_results
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training.export import assessed
from pasca.jobs.training.family import NodeModels
from pasca.jobs.training.goal import Goal
from pasca.jobs.training.labels import require_label_use
from pasca.jobs.training.trainer import Trainer
from pasca.jobs.training.views import measures_of, trial_of
from pasca.jobs.trials.choice import choose
from pasca.jobs.trials.loop import Trials
from pasca.jobs.trials.models import task_key
from pasca.sgap.records import SearchOutcome
from pasca.sgap.space import Choices, resolve_space
from pasca.sgap.starts import starting_points
from pasca.sgap.wide_features import most_components


def check(spec: SearchSpec, dataset: str, datasets: Datasets) -> Choices:
    return _planned(spec, datasets.graph(dataset))[1]


def _planned(
    spec: SearchSpec, graph: Graph, allowed: Collection[Extra] = EXTRAS, is_dense: bool = False
) -> tuple[list[Extra], Choices]:
    """The extras that the job reads, among those allowed, and its space while trees may fit."""
    goal = Goal.of(spec, as_read(graph, allowed))
    goal = replace(goal, many_tokens=goal.many_tokens and not is_dense)
    offered = [name for name in goal.extras if name in allowed] * goal.tabular
    if goal.structure or spec.structural_features == 0:
        offered = [name for name in offered if name != "fastrp"]
    choices = _choices(spec, goal, goal.tabular, offered)
    extras = [name for name in EXTRAS if any(choices[name])]
    if "codes" in allowed and "codes" not in extras:  # Then every value keeps its feature.
        return _planned(spec, graph, [name for name in allowed if name != "codes"], is_dense)
    return extras, choices


def _choices(spec: SearchSpec, goal: Goal, with_trees: bool, extras: Collection[Extra]) -> Choices:
    choices = resolve_space(
        spec.space,
        goal.settings,
        goal.unbalanced,
        goal.scarce,
        with_trees,
        goal.paths,
        goal.has_hops,
        spec.neighbour_labels,
        goal.many_tokens,
        extras,
    )
    require_label_use(spec, choices)
    goal.require_allowed(choices)
    return choices


def _keeps_dense_rows(spec: SearchSpec, job: JobContext) -> bool:
    """The paper's space does, and so does a resumed search that began that way."""
    trainings = (task.spec for task in job.tasks.values() if task.kind == "train")
    return spec.is_paper or any("keeps_sparse" not in each for each in trainings)


def run(spec: SearchSpec, job: JobContext) -> SearchOutcome:
    is_dense, earlier = _keeps_dense_rows(spec, job), next(iter(job.tasks.values()), None)
    allowed = extras_in(earlier.spec["dataset"]) if earlier else tuple(EXTRAS)
    extras, choices = _planned(spec, job.datasets.graph(job.dataset), allowed, is_dense)
    depth, components = max(choices["pre_steps"]), most_components(choices)
    trainer = Trainer(job, spec, depth, components, is_dense, extras)
    choices = _choices(spec, trainer.goal, trainer.tries_trees, extras)
    starts = starting_points(choices, trainer.goal.settings)
    family = (
        NodeModels(trainer, choices, starts)
        if spec.is_paper
        else ThriftyModels(trainer, choices, starts, spec)
    )
    trials = Trials(job, family, spec, spec.objectives, spec.max_latency_ms)
    stopped_by = trials.run()
    chosen = choose(trials)
    outcome = SearchOutcome(
        **vars(chosen),
        baselines_kept={task_key(each.id) for each in chosen.baselines.values()} <= job.artefacts(),
        **trainer.outcome_fields(),
        architectures=len(trials.scored()),
        stopped_by=stopped_by,
        objectives=list(spec.objectives),
        reference_point=list(trials.engine.reference_point() or ()) or None,
    )
    return assessed(job, outcome, trainer.tiling)


RUNNER = Runner(check, run, write_results, measures_of, trial_of)
