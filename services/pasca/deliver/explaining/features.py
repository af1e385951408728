"""A model's inputs as a table, under names that say what each column is."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch

from pasca.columns.times import time_texts
from pasca.deliver.bundle import Manifest
from pasca.deliver.explaining.causes import STRUCTURE
from pasca.deliver.learned_from import has_label_times
from pasca.deliver.model import Model, id_numbers
from pasca.graph.graph import Graph
from pasca.phrases import counted
from pasca.relations.path import Path
from pasca.sgap.architecture import Design
from pasca.sgap.stages import input_of
from pasca.tables.limits import require_memory


def feature_table(model: Model, graph: Graph, with_numbers: bool = False) -> pa.Table:
    """A row for each node, in the order of the nodes table, scaled as the head reads it.

    A blend has the inputs of all its members, and those that they share once.
    """
    model.require_whole(graph, "Writing a model's inputs")
    designs = list(map(_ungated, model.manifest.record.designs))
    names = [_names(model.manifest, design) for design in designs]
    count = sum(map(len, names))
    require_memory(12 * len(graph.ids) * count, f"{count:,} inputs for every node")
    order = np.asarray(graph.file_order)
    keys = {"id": graph.ids.take(order)}
    if has_label_times(graph) and graph.moments and graph.linked:
        keys["time"] = time_texts(graph.moments.times[order], graph.linked.clock)
    keys |= id_numbers(keys["id"]) if with_numbers else {}
    engine, columns = model.engine(graph), list[tuple[str, np.ndarray]]()
    for input, own_names in zip(map(input_of, designs), names, strict=True):
        with torch.no_grad():
            rows = input.whole(engine, engine.shape(model.pipeline.target, input.operators))
        own, earlier = np.ascontiguousarray(rows.numpy(force=True)[order].T), dict(columns)
        pairs = zip(own_names, own, strict=True)
        columns += ((name, x) for name, x in pairs if not np.array_equal(earlier.get(name, ()), x))
    named = [*keys.items(), *columns]
    return pa.table([x for _, x in named], names=_distinct([name for name, _ in named]))


def _names(manifest: Manifest, design: Design) -> list[str]:
    chosen, own = design.architecture, manifest.encoding.names()
    own += (f"{STRUCTURE}[{place}]" for place in range(manifest.width - len(own)))
    steps, pooling = chosen.pre_steps, chosen.message_aggregator
    if pooling == "concat":
        blocks = ["", *(f"{counted(step, 'hop')} away" for step in range(1, steps + 1))]
    elif pooling == "none":
        blocks = [f"{counted(steps, 'hop')} away" * bool(steps)]
    else:
        blocks = [f"{pooling.replace('weighted', 'weighted mean')} over hops 0 to {steps}"]
    names = [f"{name}, {block}" if block else name for block in blocks for name in own]
    names += ["log(1 + neighbours)"] * (chosen.statistics != "none")
    statistics = {"extremes": ["max", "min"], "moments": ["max", "min", "asinh sum", "deviation"]}
    names += (f"{n}, neighbours' {s}" for s in statistics.get(chosen.statistics, []) for n in own)
    labels = [f"label = {name}" for name in manifest.classes] or ["label"]
    for step in range(1, chosen.label_steps + 1):
        names += (f"{name}, {counted(step, 'hop')} away" for name in [*labels, "label is known"])
    for extra in chosen.extras:
        if encoding := manifest.extras.encodings.get(extra):
            names += encoding.names()
        else:
            names += (f"FastRP[{place}]" for place in range(manifest.extras.widths[extra]))
    for path in manifest.paths[: chosen.paths]:
        names += (f"{path.name}: {name}" for name in _path_names(path))
    return names


def _path_names(path: Path) -> Iterator[str]:
    names, message = list(path.column_names()), path.message
    wide = [f"id = {each}" for each in message.ids] or message.wide.names()
    if 0 < len(wide) == message.wide_width:
        names[-len(wide) :] = (f"{name}: mean" for name in wide)
    return iter(names)


def _ungated(design: Design) -> Design:
    """A gate is part of the head, whose input is then every hop."""
    if design.architecture.message_aggregator != "adaptive":
        return design
    chosen = design.architecture.model_copy(update={"message_aggregator": "concat"})
    return design.model_copy(update={"architecture": chosen})


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)
