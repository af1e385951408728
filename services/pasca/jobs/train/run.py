"""Training one architecture over several seeds, after tuning its settings if asked."""

from pasca.errors import InputError, JobFailedError
from pasca.graph.blocks import EXTRAS
from pasca.jobs.context import JobContext
from pasca.jobs.datasets import Datasets
from pasca.jobs.graph_arrays import as_read
from pasca.jobs.runner import Runner
from pasca.jobs.train.spec import TrainSpec
from pasca.jobs.training.blends import blended
from pasca.jobs.training.export import assessed
from pasca.jobs.training.family import NodeModels
from pasca.jobs.training.goal import Goal
from pasca.jobs.training.labels import with_labels
from pasca.jobs.training.trainer import Trainer, models_of
from pasca.jobs.training.views import measures_of, trial_of
from pasca.jobs.trials.loop import Trials
from pasca.jobs.trials.models import summarise, task_key, timings_of, with_timings
from pasca.jobs.trials.selection import ranked
from pasca.jobs.trials.spec import SearchOptions
from pasca.jobs.waiting import gather_all
from pasca.sgap.architecture import MAX_PATHS, Design, settings_for
from pasca.sgap.records import ModelRecord, TrainOutcome
from pasca.sgap.space import TUNED_SETTINGS, nearest_point
from pasca.validation import checked


def check(spec: TrainSpec, dataset: str, datasets: Datasets) -> list[Design]:
    """The design, or those of a blend's members. Later tables may have nothing for an extra."""
    graph = datasets.graph(dataset)
    wanted = [(member.architecture, dict(member.settings)) for member in spec.members]
    if wanted and spec.tune:
        raise InputError("`tune` does not suit a blend: tune its members one by one, or search.")
    if not any(architecture.reads_labels for architecture, _ in wanted):
        wanted = [(with_labels(chosen, spec), own) for chosen, own in wanted or [(spec.arch, {})]]
    else:  # Only some members may read them.
        with_labels(next(chosen for chosen, _ in wanted if chosen.reads_labels), spec)
    goal = Goal.of(spec, as_read(graph, [name for chosen, _ in wanted for name in chosen.extras]))
    designs = []
    for chosen, own in wanted:
        chosen = chosen.model_copy(update=dict.fromkeys(EXTRAS.keys() - goal.extras, False))
        settings = dict(settings_for(chosen, goal.settings)) | own | spec.settings
        designs.append(checked(Design, {"architecture": chosen, "settings": settings}))
        goal.require_allowed({name: [value] for name, value in designs[-1].point().items()})
    return designs


def run(spec: TrainSpec, job: JobContext) -> TrainOutcome:
    designs = check(spec, job.dataset, job.datasets)
    depth = max(design.architecture.pre_steps for design in designs)
    components = [design.settings.components for design in designs]
    extras = [name for name in EXTRAS if any(name in each.architecture.extras for each in designs)]
    trainer = Trainer(job, spec, depth, max(components) * all(components), extras=extras)
    for place, design in enumerate(designs):
        paths = design.architecture.paths or MAX_PATHS * (not spec.members)
        architecture = trainer.with_paths(design.architecture, paths)
        designs[place] = design.model_copy(update={"architecture": architecture})
    if spec.members:
        models = _blends(designs, spec, trainer)
    else:
        design = _tuned(designs[0], spec, trainer) if spec.tune else designs[0]
        keys = trainer.submit_seeds({"final": design}, spec.seeds, keep=["final"])
        models = [models_of(job.id, task)[0] for task in gather_all(job, keys, "Training")]
    summary = summarise(models)
    best = ranked(models)[0].model_copy(update={"retrained": summary})
    is_timed = trainer.time_alone([best])
    job.discard_artefacts(job.artefacts() - {task_key(best.id)})
    outcome = TrainOutcome(
        **trainer.outcome_fields(),
        **dict(summary),
        timed_alone=is_timed,
        best=with_timings([best], timings_of(job.tasks.values()))[0],
    )
    return assessed(job, outcome, trainer.tiling)


def _blends(designs: list[Design], spec: TrainSpec, trainer: Trainer) -> list[ModelRecord]:
    """One for each seed, with the shares that the members came with."""
    job, named = trainer.job, {f"member{n}": design for n, design in enumerate(designs, 1)}
    tasks = gather_all(job, trainer.submit_seeds(named, spec.seeds, keep=named), "Training")
    models = [models_of(job.id, task)[0] for task in tasks]
    by_seed = [models[start : start + len(named)] for start in range(0, len(models), len(named))]
    if not (blends := blended(trainer, spec.members, by_seed, spec.seeds)):
        raise JobFailedError(next(task.error for task in job.tasks.values() if task.error))
    return blends


def _tuned(design: Design, spec: TrainSpec, trainer: Trainer) -> Design:
    choices = {name: (value,) for name, value in design.point().items()} | TUNED_SETTINGS
    if trainer.goal.unbalanced:
        choices["class_weights"] = ("none", "balanced")
    family = NodeModels(trainer, choices, [nearest_point(choices, design.point())])
    options = SearchOptions(trials=spec.tune, seed=spec.seed, finalists=0)
    trials = Trials(trainer.job, family, options, objectives=["error"])
    trials.run()
    return ranked(trials.scored())[0].design


RUNNER = Runner(check, run, measures_of=measures_of, trial_of=trial_of)
