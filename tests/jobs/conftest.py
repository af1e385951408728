import numpy as np
import pandas as pd
import pytest

import pasca


@pytest.fixture
def tables(customers):
    """The customer graph's nodes, with a given split, and its edges."""
    nodes = pd.read_csv(customers / "nodes.csv")
    nodes["split"] = np.resize(["train", "train", "val", "test"], len(nodes))
    return nodes, pd.read_csv(customers / "edges.csv")


@pytest.fixture
def graph(tables):
    return pasca.Graph.from_frames(*tables)


@pytest.fixture
def rare_graph(tables):
    """Two classes, of which `fraud` is rare."""
    nodes, edges = tables
    labels = np.where(nodes["label"] == "business", "fraud", "fine")
    return pasca.Graph.from_frames(nodes.assign(label=labels), edges)
