from itertools import product
from typing import get_args

import numpy as np
import pytest
import torch

from pasca.sgap.architecture import Design, FeatureScaling, GraphAggregator, MessageAggregator
from pasca.sgap.features import column_statistics, features_on
from pasca.sgap.inference import graph_shape, post_process, renormalised, soft_predictions
from pasca.sgap.metrics import Metric, Scorer, best_threshold
from pasca.sgap.network import Network
from pasca.sgap.sweep import Judge, sweep_post_processing
from pasca.shards.prediction import Prediction
from tests.sgap.reference import operators_of
from tests.shards.support import BY_COLUMNS, BY_ROWS, CLASSES, assert_close, random_graph, worker

AGGREGATORS = get_args(GraphAggregator)


@pytest.mark.parametrize(
    ("seed", "case"), list(enumerate(product(get_args(MessageAggregator), [4, 70])))
)
def test_tiles_predict_what_the_whole_graph_does(tmp_path, seed, case):
    """A narrow first layer is projected first, and a wide one last."""
    random, (message, hidden) = np.random.default_rng(seed), case
    graph = random_graph(seed, sparse=seed % 3 == 1)
    point = {"pre_steps": 2, "message_aggregator": message, "hidden_size": hidden}
    point |= {"pre_aggregator": AGGREGATORS[seed % 6]}
    design = Design.from_point(point | {"feature_scaling": get_args(FeatureScaling)[seed // 4]})
    network = Network(design, 20, CLASSES, seed)
    network.statistics = torch.from_numpy(column_statistics(graph.features, np.arange(300)))
    if network.gate is not None:
        network.gate.data = torch.from_numpy(random.normal(size=20)).float()
    features, operators = features_on(graph.features, "cpu"), operators_of(graph.adjacency)
    soft = soft_predictions(design, network, features, operators)
    choices = [("aug_na", 0), (AGGREGATORS[seed % 6], 2), (AGGREGATORS[(seed + 1) % 6], 1)]
    scored = np.flatnonzero(random.random(300) < 0.5)

    with worker(graph, str(tmp_path), [BY_ROWS, BY_COLUMNS][(seed + seed // 2) % 2]) as inputs:
        shape = graph_shape(features, CLASSES, operators, AGGREGATORS)
        assert {name: inputs.entries(name) for name in shape.entries} == shape.entries
        swept = Prediction(inputs, "model", design, network, False).sweep(shape, choices, scored)
        results = {choice: renormalised(torch.cat(list(blocks()))) for choice, blocks in swept}
    assert results.keys() == set(choices)
    for choice, result in results.items():
        assert_close(result, post_process(soft, *choice, operators)[scored])


@pytest.mark.parametrize(("metric", "positive"), [*product(get_args(Metric), [None, 1])])
def test_scoring_in_blocks_equals_scoring_at_once(metric, positive):
    random, scorer = np.random.default_rng(0), Scorer(metric, positive)
    hop, labels = torch.from_numpy(random.random((90, 4))), random.integers(4, size=90)
    is_val, shares = random.random(90) < 0.3, renormalised(hop).numpy()
    scores = Judge(scorer, labels, is_val, 4, most_bytes=1500)(lambda: iter(hop.split(16)))
    assert scores[:2] == tuple(scorer(shares[part], labels[part]) for part in (is_val, ~is_val))
    if scorer.ranks and positive:
        assert scores.threshold == best_threshold(shares[is_val, 1], labels[is_val] == 1)


def test_padding_a_large_sweep_changes_no_number(monkeypatch):
    operators, soft = operators_of(random_graph().adjacency), torch.rand(300, 47)

    def swept():
        choices = [("ppr_0.1", 3)]
        return next(sweep_post_processing(soft, choices, operators, torch.arange(300)))[1]

    plain = swept()
    monkeypatch.setattr("pasca.sgap.sweep._CACHED_BYTES", 0)
    assert_close(swept(), torch.nn.functional.pad(plain, (0, 1)))
