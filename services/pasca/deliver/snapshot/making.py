"""A snapshot's plan and arrays, of a model on a graph."""

from pathlib import Path

import numpy as np

from pasca.deliver.model import Model
from pasca.deliver.snapshot.arrays import Arrays
from pasca.deliver.snapshot.state import write_state
from pasca.deliver.snapshot.tables import Tables, encoder_fields
from pasca.graph.graph import Graph
from pasca_runtime.plan import Facts, Plan
from pasca_runtime.storage import Snapshot


def make_snapshot(
    model: Model, graph: Graph, folder: Path, hidden: np.ndarray | None = None
) -> Snapshot:
    """Its arrays are written to `folder`. `hidden` nodes stay, without any edge or linked row."""
    manifest, arrays = model.manifest, Arrays(folder)
    plan = Plan(
        **Tables(manifest, graph, arrays, hidden).write(),
        **write_state(model, model.scene(graph, hidden), arrays),
        encoders=encoder_fields(manifest.encoding.columns),
        extras={n: encoder_fields(each.columns) for n, each in manifest.extras.encodings.items()},
        structure=manifest.structure.dimension if manifest.structure else 0,
        outputs=manifest.outputs,
    )
    return Snapshot(Facts(model=manifest.record.id, nodes=len(graph.ids)), plan, arrays.written)
