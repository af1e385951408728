"""The runtime against the whole graph, wherever its approximation is exact."""

import warnings
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from pasca.sgap.architecture import GraphAggregator, MessageAggregator, Statistics
from pasca_runtime import InputError, InputWarning, patch
from tests.runtime.support import (
    TASKS,
    graph_of,
    numbers,
    random_model,
    rows_of,
    scorer_of,
    tables,
    whole_graph,
)

pytestmark = pytest.mark.filterwarnings("ignore::pasca.InputWarning")


def seeds(count):
    """Every fifth is among the quick tests."""
    return [pytest.param(n, marks=[pytest.mark.slow] * (n % 5 > 0)) for n in range(count)]


def random_design(seed, with_codes=False):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    chosen = {
        "pre_steps": pick([0, 1, 3, 3]),
        "pre_aggregator": pick(get_args(GraphAggregator)),
        "message_aggregator": get_args(MessageAggregator)[seed % 6],
        "transform_steps": pick([1, 2, 3]),
        "post_steps": pick([0, 2]),
        "post_aggregator": pick(get_args(GraphAggregator)),
        "correction": pick([0, 0, 0.7]),
        "settings": {"feature_scaling": pick(["none", "row", "standard"])},
    }
    if chosen["message_aggregator"] != "adaptive":
        chosen["statistics"] = pick(get_args(Statistics))
        chosen["head"], chosen["label_steps"] = pick(["mlp", "mlp", "trees"]), pick([0, 0, 1, 3])
        chosen["head"] = pick([chosen["head"], chosen["head"], "residual"])
        chosen["input_encoding"] = pick(["none", "none", "quantile"])
        chosen["blanks"], chosen["codes"] = pick([False, True]), pick([False, True]) and with_codes
    return chosen


def random_blend(seed):
    """Every third has codes, and half are blends."""
    first, *others = (
        random_design(seed + 7 * n, seed % 3 == 1) for n in range(1 + seed // 3 % 2 * 2)
    )
    return first | {"others": others}


@pytest.mark.parametrize("seed", seeds(48))
def test_a_new_node_that_touches_its_whole_component_gets_the_exact_answer(
    seed, tmp_path, monkeypatch
):
    task, chosen = TASKS[seed // 6 % 3], random_blend(seed)
    monkeypatch.setattr(patch, "_MOST_DENSE", 2**16 * (seed % 3 > 0))
    nodes, edges = tables(seed, task, 90 if seed % 3 == 1 else 60, seed % 4 < 2, seed % 3 == 1)
    # A node with a known label keeps its stored prediction, so this component has none.
    island = list(nodes["id"][1:14:2])
    edges = edges[~edges.isin(island).any(axis=1)]
    inner = [(island[a], island[b]) for a, b in ((1, 2), (2, 3), (1, 3), (3, 4))]
    edges = pd.concat([edges, pd.DataFrame(inner, columns=edges.columns)])
    new = pd.DataFrame({"source": island[0], "target": island[1:]})
    if seed % 7 == 0:  # The mean weight stays as it was.
        edges = edges.assign(weight=np.resize([1.0, 2.0, 6.0], len(edges)))
        new = new.assign(weight=edges["weight"].mean() + np.array([-2, 2, -1, 1, 0, 0]))
    is_new = nodes["id"] == island[0]
    before = graph_of(nodes[~is_new], edges, task)
    model = random_model(before, seed, finished=seed % 2 == 0, **chosen)
    found = scorer_of(model, before, tmp_path).score(
        ids=island, nodes=rows_of(nodes[is_new]), edges=rows_of(new)
    )
    wanted = whole_graph(model, graph_of(nodes, pd.concat([edges, new]), task), island)
    np.testing.assert_allclose(numbers(found), wanted, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("seed", seeds(24))
def test_a_stored_row_that_is_sent_again_changes_nothing(seed, tmp_path):
    task = TASKS[seed // 6 % 3]
    nodes, edges = tables(seed, task, 90 if seed % 3 == 1 else 60, seed % 2 == 0, seed % 3 == 1)
    graph = graph_of(nodes, edges, task)
    chosen = random_blend(102 + seed)
    chosen["fastrp"] = chosen["message_aggregator"] != "adaptive"
    model = random_model(graph, seed, **chosen)
    scorer, ids = scorer_of(model, graph, tmp_path), list(nodes["id"])
    stored = scorer.score()
    assert [item["id"] for item in stored] == ids
    np.testing.assert_allclose(numbers(stored), whole_graph(model, graph, ids), rtol=1e-6)
    with pytest.warns(InputWarning, match="the rows replace their features"):
        again = scorer.score(ids=ids, nodes=rows_of(nodes[1:2]), edges=rows_of(edges[:5]))
    np.testing.assert_allclose(numbers(again), numbers(stored), rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("aggregator", ["neighbours", "triangle", "symmetric", "aug_na"])
def test_one_hop_is_exact_in_any_graph(aggregator, tmp_path):
    nodes, edges = tables(1, count=30)
    own = edges.isin(["n1"]).any(axis=1)
    before = graph_of(nodes[nodes["id"] != "n1"], edges[~own])
    model = random_model(
        before, pre_steps=1, pre_aggregator=aggregator, statistics="moments", label_steps=1
    )
    ids = ["n1"]
    if aggregator == "neighbours":  # Then no other node's degree has a part in a neighbour's hop.
        ids += [n for n in set(edges[own].to_numpy().ravel()) if int(n[1:]) % 2]
    found = scorer_of(model, before, tmp_path).score(
        ids=ids, nodes=rows_of(nodes[1:2]), edges=rows_of(edges[own])
    )
    wanted = whole_graph(model, graph_of(nodes, edges), ids)
    np.testing.assert_allclose(numbers(found), wanted, atol=1e-4)


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    graph = graph_of(*tables(0), keep_edges=[])
    model = random_model(graph, pre_steps=2, label_steps=1, finished=True)
    return scorer_of(model, graph, tmp_path_factory.mktemp("scorer"))


NEW = {"id": "new", "age": 41, "plan": "gold"}
EDGE = {"source": "new", "target": "n1"}


def test_rows_may_be_spelled_as_in_a_file(scorer):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        typed = {" ID ": " new", "AGE": "41.0", "Plan": " gold ", "other": [1]}
        found = scorer.score(nodes=[typed], edges=[{"Src": "new", "dst ": "n1"}, EDGE])
    assert found == scorer.score(nodes=[NEW], edges=[EDGE]) != scorer.score(nodes=[NEW])


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"ids": ["nobody"]}, "`ids` names nodes that the graph lacks: 'nobody'"),
        ({"ids": 7}, "`ids` cannot be 7"),
        ({"ids": "n1"}, "`ids` cannot be 'n1'"),
        ({"nodes": [{"id": "new", "age": 1}]}, "`nodes.0.plan` is missing"),
        ({"nodes": [{"age": 1, "plan": "gold"}]}, "`nodes.0.id` is missing"),
        ({"nodes": [NEW, NEW]}, "`nodes.1.id` repeats 'new'"),
        ({"nodes": [NEW | {"age": "old"}]}, "should hold numbers"),
        ({"nodes": [NEW | {"age": [1]}]}, "holds lists"),
        ({"nodes": [NEW | {"age": "1,5"}]}, "comma is ambiguous"),
        ({"nodes": [NEW], "edges": [{"source": "new"}]}, "`edges.0.target` is missing"),
        ({"nodes": [NEW], "edges": [EDGE | {"target": "x"}]}, "neither stored nor in `nodes`: 'x'"),
        ({"nodes": [NEW | {"id": "n0"}]}, "since the model reads its label"),
        ({"nodes": [NEW], "at": "2025-01-01"}, "`at` needs a graph with times"),
        ({"nodes": [NEW] * 10_001}, "at most 10000"),
    ],
)
def test_a_bad_request_is_refused(scorer, asked, complaint):
    with pytest.raises(InputError, match=complaint):
        scorer.score(**asked)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        ({"age": 41 * 86_400}, "far outside the .* of training"),
        ({"plan": "platinum"}, "no value that the model has seen"),
    ],
)
def test_a_doubtful_cell_is_scored_with_a_warning(scorer, change, doubt):
    with pytest.warns(InputWarning, match=doubt):
        assert len(scorer.score(nodes=[NEW | change])) == 1


def test_unknown_neighbours_can_be_skipped(scorer):
    edges = [EDGE | {"target": "gone"}, EDGE]
    with pytest.warns(InputWarning, match="Skipped 1 row of `edges`.*'gone'"):
        found = scorer.score(nodes=[NEW], edges=edges, unknown_nodes="drop")
    assert found == scorer.score(nodes=[NEW], edges=[EDGE])


def test_edges_pass_the_filter_of_training(tmp_path):
    nodes, edges = tables(0)
    graph = graph_of(nodes, edges.assign(kind="call", size=5), keep_edges=["kind=call", "size>2"])
    scorer = scorer_of(random_model(graph, pre_steps=1), graph, tmp_path)
    failing = [EDGE | {"target": "n2", "kind": "mail"}, EDGE | {"target": "n3", "size": 1}]
    with pytest.warns(InputWarning, match="dropped 2 rows"):
        found = scorer.score(nodes=[NEW], edges=[EDGE | {"kind": "call", "size": "3"}, *failing])
    assert found == scorer.score(nodes=[NEW], edges=[EDGE])


def test_frames_and_empty_batches(scorer):
    found = scorer.score(nodes=pd.DataFrame([NEW]), edges=pd.DataFrame([EDGE]))
    assert (found, scorer.score(nodes=[])) == (scorer.score(nodes=[NEW], edges=[EDGE]), [])


def test_weights_add_up_and_they_and_dates_have_ranges(tmp_path):
    nodes, edges = tables(0)
    nodes["joined"] = pd.date_range("2024-01-01", periods=len(nodes))
    edges = edges.assign(calls=np.arange(len(edges)) % 3, texts=2)
    graph = graph_of(nodes, edges, weight=["calls", "texts"])
    scorer = scorer_of(random_model(graph, pre_steps=1, finished=True), graph, tmp_path)

    def score(joined="2024-03-01", **weights):
        return scorer.score(nodes=[NEW | {"joined": joined}], edges=[EDGE | weights])

    assert score(calls=1, texts=3) == score(weight=4) != score(weight=1)
    with pytest.warns(InputWarning, match="'weight' has 1 value such as 432000"):
        score(weight=432_000)
    with pytest.warns(InputWarning, match="1970-01-01, far outside the 2024-01-01 to 2024-02-29"):
        score("1970-01-01", weight=3)
