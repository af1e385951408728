"""Blank marks, codes, FastRP, quantiles and residuals, from a training to an exported model."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pasca
import pasca_runtime
from pasca.extras.codes import fit_codes, held_out, narrowed
from pasca.graph.graph import TEST, TRAIN, VAL
from pasca.jobs.datasets import UnsavedDatasets
from pasca.jobs.search.run import check
from pasca.jobs.search.spec import SearchSpec
from pasca.sgap.heads.ramps import _fitted
from pasca_runtime.heads import along_ramps
from tests.in_process import Run
from tests.runtime.support import numbers, rows_of, whole_graph
from tests.targets.support import exported, in_tiles

LINEAR = {"transform_steps": 1}
SETTINGS = {"epochs": 60, "learning_rate": 0.1}
slow = partial(pytest.param, marks=pytest.mark.slow)


def planted(cause, nodes=1200):
    """Only `cause` decides the label. Edges stay within groups of 40, which no column names."""
    random = np.random.default_rng(0)
    income, postcode = random.lognormal(0, 4, nodes), random.integers(nodes // 4, size=nodes)
    is_blank, group = random.random(nodes) < 0.5, np.arange(nodes) // 40
    causes = {"blanks": is_blank, "codes": postcode % 2, "fastrp": group % 2, "tail": income > 1}
    table = pd.DataFrame(
        {
            "id": range(nodes),
            "label": np.where(causes[cause], "yes", "no"),
            "split": random.choice(["train", "val", "test"], nodes, p=[0.7, 0.15, 0.15]),
            "age": np.where(is_blank, np.nan, random.normal(40, 9, nodes).round(1)),
            "income": income,
            "postcode": [f"Z{code}" for code in postcode],
        }
    )
    source = np.repeat(np.arange(nodes), 5)
    edges = pd.DataFrame({"source": source, "target": source // 40 * 40})
    edges["target"] += random.integers(40, size=len(edges))
    table = table if cause == "codes" else table.drop(columns="postcode")
    return table, edges[edges["source"] != edges["target"]]


def graph_of(*tables):
    return pasca.Graph.from_frames(*tables)


@pytest.mark.parametrize(
    ("cause", "chosen", "blind"),
    [
        ("blanks", LINEAR | {"blanks": True}, LINEAR),
        slow("tail", LINEAR | {"input_encoding": "quantile"}, LINEAR),
        slow("codes", {"head": "trees", "codes": True}, {"head": "trees"}),
        slow("fastrp", {"head": "residual", "transform_steps": 3, "fastrp": True}, {}),
    ],
)
def test_each_finds_its_cause_and_takes_it_to_every_use(tmp_path, cause, chosen, blind):
    nodes, edges = planted(cause)
    graph = graph_of(nodes, edges)
    run = Run(tmp_path / "run", graph, "train", arch=chosen, settings=SETTINGS)
    without = Run(tmp_path / "blind", graph, "train", arch=blind, settings=SETTINGS)
    assert run.outcome.test_score > 0.9 > 0.8 > without.outcome.test_score

    model, is_test = exported(run), nodes["split"] == "test"
    assert model.manifest.format_version == 6
    with warnings.catch_warnings(action="error"):
        unlabelled = graph_of(nodes.drop(columns=["label", "split"]), edges)
        is_right = model.predict(unlabelled)["prediction"] == nodes["label"]
    assert is_right[is_test].mean() == pytest.approx(run.outcome.test_score)
    name = {"blanks": "age", "tail": "income", "codes": "postcode", "fastrp": "place in the graph"}
    assert pasca.explain(model, graph).columns[0].name == name[cause]
    assert pasca.explain(model, graph, node="7").columns[0].name == name[cause]
    tiled = in_tiles(run.folder / "model", graph)
    np.testing.assert_allclose(tiled, model.outputs(graph), atol=1e-3)


@pytest.mark.slow
def test_inputs_have_names_and_new_nodes_get_their_answers(tmp_path):
    nodes, edges = planted("codes")
    chosen = {"head": "trees", "blanks": True, "codes": True, "fastrp": True}
    model = exported(Run(tmp_path / "run", graph := graph_of(nodes, edges), "train", arch=chosen))
    names = list(pasca.features(model, graph).columns)
    assert {"age is blank", "postcode: share of yes", "FastRP[31]"} < set(names)
    assert sum(name.startswith("postcode = ") for name in names) == 16
    assert pasca.snapshot(model, graph, to=tmp_path / "snapshot").agreement.same > 0.95
    with pytest.warns(pasca.InputWarning, match="replace their features"):
        found = pasca_runtime.load(tmp_path / "snapshot").score(nodes=rows_of(nodes[:20]))
    np.testing.assert_allclose(numbers(found), whole_graph(model, graph, map(str, range(20))), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("inductive", [False, True])
def test_tiles_and_teams_train_on_them_too(tmp_path, inductive):
    graph = graph_of(*planted("codes", 3000))
    chosen = {"head": "residual", "input_encoding": "quantile", "codes": True, "fastrp": True}
    settings = {"epochs": 6, "hidden_size": 8, "batch_size": 128}
    options = {"arch": chosen | {"blanks": True}, "settings": settings, "inductive": inductive}
    whole = Run(tmp_path / "whole", graph, "train", **options).outcome
    tiled = Run(tmp_path / "tiled", graph, "train", {"memory": 3_000_000}, **options).outcome
    team = Run(tmp_path / "team", graph, "train", {"workers": 2}, workers_per_trial=2, **options)
    assert tiled.traffic.tiles > 0
    assert tiled.test_score == pytest.approx(whole.test_score, abs=0.01)
    assert whole.test_score > 0.85
    assert team.outcome.test_score > 0.7


def test_a_model_that_knows_places_warns_of_another_graph(tmp_path):
    nodes, edges = planted("fastrp", 200)
    options = {"arch": {"fastrp": True}, "settings": {"epochs": 5}}
    model = exported(Run(tmp_path, graph_of(nodes, edges), "train", **options))
    with pytest.warns(pasca.InputWarning, match="only 0% of those"):
        model.predict(graph_of(nodes.assign(id=nodes["id"] + 1000), edges + 1000))


@pytest.mark.parametrize("seed", range(4))
def test_no_node_learns_from_its_own_label_or_a_held_out_one_through_a_code(seed):
    nodes, edges = planted("codes", 400)
    graph = graph_of(nodes, edges)

    def trained_on(flipped):
        changed = nodes.copy()
        rows = changed["id"].astype(str).isin(graph.ids.take(flipped).to_pylist())
        changed.loc[rows, "label"] = changed["label"].map({"yes": "no", "no": "yes"})
        codes = fit_codes(other := graph_of(changed, edges))
        return held_out(other, codes, other.features_for(codes))

    usual, node = (
        trained_on(np.zeros(0, int)),
        np.random.default_rng(seed).choice(graph.rows(TRAIN)),
    )
    np.testing.assert_array_equal(trained_on(np.append(graph.rows(VAL), graph.rows(TEST))), usual)
    changed = trained_on(np.array([node]))
    np.testing.assert_array_equal(changed[node], usual[node])
    assert (changed != usual).any()


@given(st.integers(0, 2**31), st.integers(1, 300), st.floats(0, 1))
def test_quantiles_keep_the_order_and_never_jump(seed, rows, zeros):
    random = np.random.default_rng(seed)
    x = random.lognormal(0, 3, (rows, 3)) * (random.random((rows, 3)) > zeros)
    x = torch.from_numpy(np.sort(x * [1, -1e-3, 1e3] + [0, 0, 5e3], axis=0)).float()
    ramps = _fitted(x, 12)
    encoded = along_ramps(x, **ramps)
    assert encoded.abs().max() < 13
    assert (encoded.diff(dim=0) >= -1e-4).all()
    assert (along_ramps(x * (1 + 2e-7), **ramps) - encoded).abs().max() < 0.2


@pytest.mark.parametrize(
    ("cause", "options", "offered"),
    [
        ("codes", {}, ["blanks", "codes", "fastrp"]),
        ("blanks", {}, ["blanks", "fastrp"]),
        ("blanks", {"structural_features": 0}, ["blanks"]),
        ("codes", {"space": "paper"}, []),
        ("codes", {"space": {"head": "mlp"}}, []),
        ("codes", {"space": {"head": "trees", "codes": True}}, ["codes"]),
    ],
)
def test_the_graph_decides_which_are_offered(cause, options, offered):
    graph = graph_of(*planted(cause))
    choices = check(SearchSpec(**options), "", UnsavedDatasets({"": graph}))
    assert [name for name in ("blanks", "codes", "fastrp") if True in choices[name]] == offered
    assert ("trees" in choices["head"]) == bool(offered)
    assert (narrowed(graph).encoding.width < graph.encoding.width) == (cause == "codes")


def test_a_space_that_asks_for_what_the_graph_lacks_is_refused():
    datasets = UnsavedDatasets({"": graph_of(*planted("blanks"))})
    with pytest.raises(pasca.InputError, match="no column of categories has over 32"):
        check(SearchSpec(space={"codes": True}), "", datasets)
