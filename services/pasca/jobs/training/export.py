"""Taking a model out of a finished search or training."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar
from weakref import ref

import numpy as np
from cachetools import LRUCache, cached

from pasca.deliver.bundle import Manifest, make_manifest, weights_checksum
from pasca.deliver.threshold_choice import ThresholdChoice
from pasca.errors import InputError, NoRoomError, NotFoundError
from pasca.graph.graph import VAL, Graph
from pasca.jobs.context import JobContext, JobRecord
from pasca.jobs.graph_arrays import as_read
from pasca.jobs.own_memory import server_budget
from pasca.jobs.training.tasks import Tiling
from pasca.jobs.trials.models import task_key
from pasca.jobs.trials.selection import within
from pasca.sgap.records import Assessment, ModelRecord, Outcome, SearchOutcome, TrainOutcome
from pasca_runtime.outputs import Calibration

AnyOutcome = TypeVar("AnyOutcome", bound=Outcome)
_CACHED_BYTES, _CACHED_MANIFESTS = 2**26, 32


def outcome_of(job_type: str, result: Mapping[str, Any] | None) -> SearchOutcome | TrainOutcome:
    return (SearchOutcome if job_type == "search" else TrainOutcome).model_validate(result)


def choose(outcome: Outcome, model_id: str | None, max_latency_ms: float | None) -> ModelRecord:
    # In order of preference: a mean over seeds is worth more than one score.
    offered: Sequence[ModelRecord] = [outcome.best]
    baselines: list[ModelRecord] = []
    if isinstance(outcome, SearchOutcome):
        offered = [*outcome.finalists, *outcome.front]
        if model_id == "blend":
            model_id = next((model.id for model in offered if model.members), model_id)
        baselines = list(outcome.baselines.values()) if outcome.baselines_kept else []
        for name, baseline in outcome.baselines.items():
            if model_id in (name, baseline.id):
                if outcome.baselines_kept:
                    return baseline
                raise NotFoundError(
                    f"This search kept no weights for its baselines: use pasca train --arch {name}."
                )
    if model_id is not None:
        if named := [model for model in offered if model.id == model_id]:
            return named[0]
        raise NotFoundError(
            f"{model_id!r} is neither on the front nor a finalist; the best is {outcome.best.id}."
        )
    if max_latency_ms is None:
        return outcome.best
    if fast_enough := within(offered, max_latency_ms)[:1] + within(baselines, max_latency_ms):
        return min(fast_enough, key=lambda model: model.mean_error)
    fastest = min(model.latency_ms for model in (*offered, *baselines))
    raise InputError(
        f"No model is within {max_latency_ms:g} ms; the fastest takes {fastest:.3g} ms."
    )


def stored_model(
    job: JobRecord | JobContext, outcome: Outcome, record: ModelRecord
) -> tuple[Manifest, bytes]:
    """The model as its training left it."""
    weights = job.artefact(task_key(record.id)).read_bytes()
    return _manifest(record, outcome, job.datasets.graph(job.dataset), weights), weights


def assessed(job: JobContext, outcome: AnyOutcome, tiling: Tiling | None) -> AnyOutcome:
    """With a closer look at its best model. If there is no room for that, the job still ends."""
    from pasca.deliver.judging.finishing import Finishing

    graph = job.datasets.graph(job.dataset)
    try:
        stored = stored_model(job, outcome, outcome.best)
        assessment = Finishing(*stored, graph, scoring_memory(graph, tiling)).assessment()
    except (InputError, NoRoomError) as error:
        assessment = Assessment(warnings=[f"The best model has no intervals. {error}"])
    return outcome.model_copy(update={"assessment": assessment})


def bundle_of(
    job: JobRecord, outcome: Outcome, record: ModelRecord, choice: ThresholdChoice | None = None
) -> tuple[Manifest, bytes]:
    """The model as it is handed out. One from a job before calibration keeps its very numbers."""
    from pasca.deliver.judging.thresholds import with_threshold

    (manifest, weights), graph = stored_model(job, outcome, record), job.datasets.graph(job.dataset)
    if outcome.assessment:
        known = outcome.assessment.calibration if record.id == outcome.best.id else None
        manifest, weights = _finished(manifest, weights, graph, job.dataset, known)

    def validation() -> tuple[np.ndarray, np.ndarray]:
        from pasca.deliver.judging.finishing import Finishing

        scored = Finishing(manifest, weights, graph, scoring_memory(graph)).scored(VAL)
        return scored.outputs, scored.truth

    return with_threshold(manifest, choice or ThresholdChoice(), validation), weights


def scoring_memory(graph: Graph, tiling: Tiling | None = None) -> int:
    """The server's share, and no more than a worker had where that took tiles."""
    from pasca.tiles.inference import least_to_score

    memory = min(server_budget(), tiling.memory) if tiling else server_budget()
    return max(memory, least_to_score(len(graph.ids)))


# A server asks for the bundle with every prediction, and fitting paths or codes reads whole tables.
@cached(
    LRUCache(_CACHED_MANIFESTS),
    lambda record, outcome, graph, weights: (
        record.model_dump_json(),
        ref(graph),
        weights_checksum(weights),
    ),
    threading.Lock(),
)
def _manifest(record: ModelRecord, outcome: Outcome, graph: Graph, weights: bytes) -> Manifest:
    return make_manifest(record, outcome, as_read(graph, outcome.extras), weights)


# Calibrating takes a pass over the graph.
@cached(
    LRUCache(_CACHED_BYTES, lambda bundle: len(bundle[1])),
    lambda manifest, weights, graph, dataset, known: (manifest.to_json(), dataset),
    threading.Lock(),
)
def _finished(
    manifest: Manifest, weights: bytes, graph: Graph, dataset: str, known: Calibration | None
) -> tuple[Manifest, bytes]:
    from pasca.deliver.judging.finishing import Finishing

    finishing = Finishing(manifest, weights, graph, scoring_memory(graph))
    return finishing.bundle(known or finishing.calibration())
