"""Categories of many values, such as postcodes, as what the training labels say of each value.

This is target encoding (Micci-Barreca, 2001). A feature for each value would be too many for trees.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pasca.columns.encoding import (
    Cells,
    CodeEncoder,
    Encoder,
    FeatureEncoding,
    LevelEncoder,
    prose,
    side_by_side,
)
from pasca.columns.matrix import indicators
from pasca.columns.values import positions
from pasca.graph.graph import TRAIN, Graph
from pasca.graph.known_labels import FOLDS
from pasca.tables.names import name_key

# Trees and statistics multiply a graph's columns, so a search tries them unasked only within this.
TABULAR_COLUMNS = 256
_MANY_LEVELS, _KEPT_LEVELS, _MOST_LEVELS = 32, 16, 20_000
_MOST_OUTPUTS = 16
# A value's mean is drawn towards that of all as if by this many more rows.
_PRIOR_ROWS = 4


def many_valued(graph: Graph) -> list[LevelEncoder]:
    categories = (each for each in graph.encoding.columns if isinstance(each, LevelEncoder))
    return [e for e in categories if e.type == "category" and (e.is_cut or e.width > _MANY_LEVELS)]


def narrowed(graph: Graph) -> Graph:
    """With features for the commonest values alone, if it is codes that make the graph wide."""
    codes, width = many_valued(graph), graph.encoding.width
    if not width > TABULAR_COLUMNS >= width - sum(each.width - _KEPT_LEVELS for each in codes):
        return graph
    encoders: list[Encoder] = []
    blocks = []
    for encoder, places in zip(
        graph.encoding.columns, graph.encoding.slices().values(), strict=True
    ):
        block = graph.features[:, places]
        if encoder in codes and isinstance(encoder, LevelEncoder):
            kept = np.sort(np.argsort(-block.sum(axis=0), kind="stable")[:_KEPT_LEVELS])
            levels, block = [encoder.levels[place] for place in kept], block[:, kept]
            encoder = LevelEncoder(name=encoder.name, type="category", levels=levels, is_cut=True)
        encoders.append(encoder)
        blocks.append(block)
    features = side_by_side(blocks, len(graph.ids))
    return replace(graph, encoding=FeatureEncoding(columns=encoders), features=features)


def fit_codes(graph: Graph) -> FeatureEncoding:
    """For each value: how common it is, and how far its training labels lie from the usual."""
    meanings, outputs = _outputs(graph)
    encoders = []
    for name in (each.name for each in many_valued(graph)):
        text = prose(_cells(graph, name), name)
        counts = pa.Table.from_struct_array(text.drop_null().value_counts())
        counts = counts.sort_by([("counts", "descending"), ("values", "ascending")])[:_MOST_LEVELS]
        levels = counts["values"].combine_chunks().cast(pa.string())
        sizes = np.log1p(counts["counts"].to_numpy())
        means = _means(positions(text, levels)[graph.rows(TRAIN)], outputs, len(levels))
        encoders.append(
            CodeEncoder(
                name=name,
                levels=levels.to_pylist(),
                meanings=["how common", *meanings],
                numbers=np.vstack([sizes / sizes[0], means.T]).round(4).tolist(),
            )
        )
    return FeatureEncoding(columns=encoders)


def held_out(graph: Graph, codes: FeatureEncoding, features: np.ndarray) -> np.ndarray:
    """`features`, but each training node has the means of the other folds alone.

    With its own label among them, a head would learn to trust the means of rare values.
    """
    features, rows, (_, outputs) = features.copy(), graph.rows(TRAIN), _outputs(graph)
    for encoder, columns in zip(codes.columns, codes.slices().values(), strict=True):
        assert isinstance(encoder, CodeEncoder)
        places = encoder.places_of(_cells(graph, encoder.name))[rows]
        for fold in range(FOLDS):
            inside = rows % FOLDS == fold
            means = _means(places[~inside], outputs[~inside], len(encoder.levels))
            means = np.pad(means, [(0, 1), (0, 0)])  # For a blank.
            features[rows[inside], columns.start + 1 : columns.stop] = means[places[inside]]
    return features


def _cells(graph: Graph, name: str) -> Cells:
    return next(cells for key, cells in graph.columns.items() if name_key(key) == name_key(name))


def _outputs(graph: Graph) -> tuple[list[str], np.ndarray]:
    """The training labels [rows, the outputs that vary most], with their names."""
    target = graph.target.for_model()
    outputs = graph.target.as_outputs(graph.labels[graph.rows(TRAIN)]).astype(float)
    kept = np.sort(np.argsort(-outputs.std(axis=0), kind="stable")[:_MOST_OUTPUTS])
    if target.task == "classification" and target.outputs == 2:  # One tells the other.
        kept = np.array([1])
    names = [f"share of {target.names[place]}" if target.names else "mean label" for place in kept]
    return names, outputs[:, kept]


def _means(places: np.ndarray, outputs: np.ndarray, levels: int) -> np.ndarray:
    """[levels, outputs]: the standardised mean of the rows at each place among the levels."""
    if not len(outputs):
        return np.zeros((levels, outputs.shape[1]))
    spreads = outputs.std(axis=0)
    deviations = (outputs - outputs.mean(axis=0)) / np.where(spreads, spreads, 1)
    (rows,) = (places >= 0).nonzero()
    members: sp.csr_array = indicators(places[rows], rows, (levels, len(places)))
    return np.asarray(members @ deviations / (members.sum(axis=1)[:, None] + _PRIOR_ROWS))
