"""The rival: LightGBM on a node's columns, its degree, and its neighbours' means and extremes."""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import scipy.sparse as sp
from sklearn.metrics import r2_score, roc_auc_score

import pasca
from pasca.graph.graph import TEST, TRAIN, VAL, Graph

_COLUMNS_AT_ONCE = 64


def columns_of(graph: Graph) -> np.ndarray | sp.csr_array:
    """A node without neighbours stands in for them."""
    degrees, is_sparse = np.diff(graph.adjacency.indptr), sp.issparse(graph.features)
    edges = sp.csr_array(graph.adjacency.sign() + sp.diags_array((degrees == 0) * 1.0))
    blocks = [degrees[:, None].astype(np.float32)]
    for start in range(0, graph.features.shape[1], _COLUMNS_AT_ONCE):
        x = graph.features[:, start : start + _COLUMNS_AT_ONCE]
        x = x.toarray() if isinstance(x, sp.csr_array) else x
        far, starts = x[edges.indices], edges.indptr[:-1]
        means = np.add.reduceat(far, starts) / np.maximum(degrees, 1, dtype=np.float32)[:, None]
        found = np.hstack([x, means, *(f.reduceat(far, starts) for f in (np.maximum, np.minimum))])
        blocks.append(sp.csr_array(found) if is_sparse else found)
    return sp.hstack(blocks, "csr") if is_sparse else np.hstack(blocks)


def script_score(graph: Graph, metric: str) -> float:
    """With LightGBM's defaults, and early stopping on the validation nodes."""
    x, y = columns_of(graph), graph.labels
    x = sp.csr_matrix(x) if sp.issparse(x) else x
    train, val, test = (graph.rows(part) for part in (TRAIN, VAL, TEST))
    options: dict[str, object] = {
        "r2": {"objective": "l2"},
        "roc_auc": {"objective": "binary", "metric": "auc"},
        "accuracy": {"objective": "multiclass", "num_class": len(graph.classes)},
    }[metric] | {"early_stopping_round": 50, "verbose": -1}
    examples = [lightgbm.Dataset(x[rows], y[rows]) for rows in (train, val)]
    predicted = np.asarray(
        lightgbm.train(options, examples[0], 1000, examples[1:]).predict(x[test])
    )
    if metric == "accuracy":
        return float((predicted.argmax(axis=1) == y[test]).mean())
    return float((r2_score if metric == "r2" else roc_auc_score)(y[test], predicted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("metric", choices=["accuracy", "roc_auc", "r2"])
    given = parser.parse_args()
    print(script_score(pasca.load_graph(given.graph), given.metric))


if __name__ == "__main__":
    main()
