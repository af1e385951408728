"""A ring of nodes whose labels follow from their own and their neighbours' features."""

import numpy as np
import pandas as pd

import pasca
from pasca.local.results import export_model

SHORT = {"epochs": 40, "hidden_size": 16}
TAGS = ("common", "half", "rare")


def ring(nodes=600, seed=0):
    """Nodes, edges, and a hidden value [nodes, 3] that varies slowly along the ring."""
    random, ids = np.random.default_rng(seed), np.arange(nodes)
    angles = ids[:, None] * np.array([3, 7, 11]) * 2 * np.pi / nodes
    hidden = np.sin(angles)
    table = pd.DataFrame(hidden + random.normal(0, 0.7, hidden.shape), columns=["a", "b", "c"])
    table = table.assign(id=ids, split=np.array(["train", "train", "val", "test"])[ids % 4])
    edges = {
        "source": np.tile(ids, 3),
        "target": np.concatenate([ids + 1, ids + 2, ids + 3]) % nodes,
    }
    return table, pd.DataFrame(edges), hidden


def amounts(hidden):
    return hidden @ [1.0, 0.6, 0.3]


def tag_lists(hidden):
    members = hidden > [-0.5, 0, 0.8]
    return [[tag for tag, has in zip(TAGS, row, strict=True) if has] for row in members]


LABELS = {"regression": amounts, "multilabel": tag_lists}


def labelled_tables(task, nodes=600):
    table, edges, hidden = ring(nodes)
    return table.assign(label=LABELS[task](hidden)), edges


def graph_of(task, nodes=600):
    return pasca.Graph.from_frames(*labelled_tables(task, nodes))


def exported(run):
    assert run.job.state == "succeeded", run.job.error
    export_model(run.folder, run.folder / "model")
    return pasca.load_model(run.folder / "model")


def members_of(cells):
    """[rows, TAGS], from lists or from `a|b`."""
    sets = [cell.split("|") if isinstance(cell, str) else cell for cell in cells]
    return np.array([[tag in each for tag in TAGS] for each in sets])


def in_tiles(folder, graph):
    """A bundle's outputs by way of tiles, however small the graph."""
    model = pasca.load_model(folder, memory=2_000_000)
    model.fits_whole = lambda graph: False
    return model.outputs(graph)
