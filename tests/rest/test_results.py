"""What a finished job offers: artifacts, bundles and predictions."""

import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pasca
from pasca.deliver.model import Model
from pasca.deliver.tables import write_table
from pasca.web.rest import prediction
from pasca.web.rest.prediction import Need
from tests.jobs.test_extras import planted
from tests.rest.support import (
    API,
    EDGES,
    client_of,
    faulty_fields,
    finished,
    refusal,
    upload,
)


@pytest.fixture(scope="module")
def tables(customers):
    return pd.read_csv(customers / "nodes.csv"), pd.read_csv(customers / "edges.csv")


@pytest.fixture(scope="module")
def bundled(searched, tmp_path_factory):
    return downloaded(searched.client, searched.model, tmp_path_factory.mktemp("model"))


def downloaded(client, model, folder):
    answer = client.get(f"{API}/models/{model}/bundle")
    assert answer.headers["content-disposition"] == f'attachment; filename="{model}.zip"'
    zipfile.ZipFile(io.BytesIO(answer.content)).extractall(folder)
    return pasca.load_model(folder)


def predict(searched, question=None, **paging):
    route = f"{API}/models/{searched.model}/predict"
    return searched.client.post(route, json=question, params=paging)


def rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def csv(frame):
    return frame.to_csv(index=False).encode()


def assert_same(answer, expected):
    assert answer.status_code == 200, answer.text
    items = answer.json()["items"]
    assert [item["id"] for item in items] == list(expected["id"])
    assert [item["prediction"] for item in items] == list(expected["prediction"])
    found = [[item["confidence"], *item["probabilities"].values()] for item in items]
    np.testing.assert_allclose(found, expected.iloc[:, 2:], atol=1e-5)


def test_stored_nodes_score_as_the_downloaded_bundle_does(searched, bundled, customers):
    expected = bundled.predict(customers)
    assert_same(predict(searched), expected)
    assert_same(predict(searched, {"ids": ["c00009", "c00002"]}), expected.iloc[[9, 2]])
    first = predict(searched, limit=300)
    assert_same(first, expected[:300])
    last = predict(searched, limit=300, cursor=first.json()["next"])
    assert_same(last, expected[300:])
    assert last.json()["next"] is None


def test_another_data_set_is_encoded_by_the_models_encoders(searched, bundled, tables):
    nodes, edges = tables[0].assign(age=tables[0]["age"] + 20)[::-1], tables[1][:500]
    other = upload(searched.client, nodes=csv(nodes), edges=csv(edges)).json()["id"]
    expected = bundled.predict(pasca.Graph.from_frames(nodes, edges))
    assert_same(predict(searched, {"dataset": other}), expected)


def test_the_table_of_predictions_is_that_of_the_bundle(
    searched, bundled, tables, tmp_path, monkeypatch
):
    monkeypatch.setattr("pasca.deliver.model._BLOCK_ROWS", 150)  # It then comes in three parts.
    nodes, edges = tables[0].assign(region="Zürich\r\nSet-Cookie: a"), tables[1]
    other = upload(searched.client, nodes=csv(nodes), edges=csv(edges)).json()["id"]
    path = f"{API}/models/{searched.model}/predictions.csv"
    answer = searched.client.get(path, params={"dataset": other})
    write_table(bundled.predict(pasca.Graph.from_frames(nodes, edges)), tmp_path / "local.csv")
    assert answer.text == (tmp_path / "local.csv").read_text()
    (doubt,) = json.loads(answer.headers["pasca-warnings"])
    assert "'region'" in doubt
    assert searched.client.get(path).headers["pasca-warnings"] == "[]"
    assert searched.client.get(path, params={"dataset": "nothing"}).status_code == 404


def test_new_nodes_score_as_in_a_graph_that_had_them(searched, bundled, tables):
    nodes, edges = tables
    new = nodes[:3].assign(id=["zz", "7", "lone"], age=[80, None, 20], region="abroad")
    pairs = [("zz", "c00001"), ("c00002", "zz"), ("zz", "7"), tuple(edges.iloc[0])]
    links = pd.DataFrame(pairs, columns=edges.columns)
    whole = pasca.Graph.from_frames(pd.concat([nodes, new]), pd.concat([edges, links]))
    expected = bundled.predict(whole)

    question = {"nodes": rows(new), "edges": rows(links)}
    answer = predict(searched, question)
    assert_same(answer, expected[-3:])
    assert "'region'" in answer.json()["warnings"][0]
    assert_same(predict(searched, question | {"ids": ["c00001", 7]}), expected.iloc[[1, -2]])
    assert_same(predict(searched, {"nodes": rows(new[2:])}), expected[-1:])


def test_rows_for_stored_nodes_and_edges_change_only_that_answer(searched, bundled, tables):
    nodes, edges = tables
    before = predict(searched).json()
    changed = nodes.assign(age=np.where(nodes.index == 5, 90, nodes["age"]))
    answer = predict(searched, {"nodes": rows(changed[5:6])})
    assert_same(answer, bundled.predict(pasca.Graph.from_frames(changed, edges))[5:6])
    assert "'c00005'" in answer.json()["warnings"][0]

    link = pd.DataFrame({"source": ["c00000"], "target": ["c00399"]})
    linked = pasca.Graph.from_frames(nodes, pd.concat([edges, link]))
    assert_same(predict(searched, {"edges": rows(link)}), bundled.predict(linked))
    assert predict(searched).json() == before


def test_rows_follow_renamed_columns_weights_and_lists(searched, tables, tmp_path):
    client, random = searched.client, np.random.default_rng(0)
    nodes = tables[0][["id", "label"]].rename(columns={"id": "Customer ID"})
    nodes["1"] = random.normal(size=(len(nodes), 3)).round(2).tolist()
    nodes["tags"] = [[f"t{tag}" for tag in tags] for tags in random.integers(90, size=(400, 2))]
    edges = tables[1].rename(columns={"source": "from"}).assign(calls=3.0)
    options = {"id": "Customer ID", "source": "from", "weight": "calls"}
    parquet = ("nodes.parquet", nodes.to_parquet())
    dataset = upload(client, options, nodes=parquet, edges=csv(edges)).json()["id"]
    job = finished(client, type="train", dataset=dataset, arch="sgc", settings={"epochs": 5})
    model = job["result"]["best"]["id"]

    new = nodes[:1].assign(**{"Customer ID": "new"})
    links = pd.DataFrame({"from": "new", "target": ["c00001", "c00002"], "calls": [1, 9.5]})
    whole = pasca.Graph.from_frames(pd.concat([nodes, new]), pd.concat([edges, links]), **options)
    route = f"{API}/models/{model}/predict"
    answer = client.post(route, json={"nodes": rows(new), "edges": rows(links)})
    assert_same(answer, downloaded(client, model, tmp_path).predict(whole)[-1:])
    unweighted = {"nodes": rows(new), "edges": rows(links.drop(columns="calls"))}
    assert faulty_fields(client.post(route, json=unweighted)) == ["edges.0.calls"]


@pytest.mark.slow
def test_new_rows_bring_their_blanks_and_codes(searched, tmp_path):
    client, (nodes, edges) = searched.client, planted("codes")
    dataset = upload(client, {}, nodes=csv(nodes), edges=csv(edges)).json()["id"]
    arch = {"blanks": True, "codes": True, "fastrp": True}
    job = finished(client, type="train", dataset=dataset, arch=arch, settings={"epochs": 5})
    model = job["result"]["best"]["id"]
    new = nodes[:2].assign(id=[5000, 5001], age=[None, 30], postcode=["Z3", "unseen"])
    links = pd.DataFrame({"source": [5000, 5001], "target": [1, 2]})
    whole = pasca.Graph.from_frames(pd.concat([nodes, new]), pd.concat([edges, links]))
    question = {"nodes": rows(new), "edges": rows(links)}
    answer = client.post(f"{API}/models/{model}/predict", json=question)
    assert_same(answer, downloaded(client, model, tmp_path).predict(whole)[-2:])


def test_new_edges_pass_the_stored_filter(searched, tables, tmp_path):
    client, (nodes, edges) = searched.client, tables
    edges, options = edges.assign(amount=50), {"keep_edges": "amount>10"}
    dataset = upload(client, options, nodes=csv(nodes), edges=csv(edges)).json()["id"]
    job = finished(client, type="train", dataset=dataset, arch="sgc", settings={"epochs": 5})
    model = job["result"]["best"]["id"]

    links = pd.DataFrame({"source": "c00000", "target": ["c00398", "c00399"], "amount": [5, 20]})
    whole = pasca.Graph.from_frames(nodes, pd.concat([edges, links]), **options)
    route = f"{API}/models/{model}/predict"
    answer = client.post(route, json={"edges": rows(links)})
    assert_same(answer, downloaded(client, model, tmp_path).predict(whole))
    assert "dropped 1 row" in answer.json()["warnings"][0]
    unfiltered = client.post(route, json={"dataset": searched.dataset})
    assert "imported without that `keep_edges`" in unfiltered.json()["warnings"][0]


def test_a_new_node_of_a_graph_without_features_scores_by_its_links(searched, tables, tmp_path):
    client, nodes, edges = searched.client, tables[0][["id", "label"]], tables[1]
    dataset = upload(client, nodes=csv(nodes), edges=csv(edges)).json()["id"]
    job = finished(client, type="train", dataset=dataset, arch="sgc", settings={"epochs": 5})
    model = job["result"]["best"]["id"]
    new, link = pd.DataFrame({"id": ["a"]}), pd.DataFrame({"source": ["a"], "target": ["c00001"]})
    whole = pasca.Graph.from_frames(pd.concat([nodes, new]), pd.concat([edges, link]))
    question = {"nodes": rows(new), "edges": rows(link)}
    answer = client.post(f"{API}/models/{model}/predict", json=question)
    assert_same(answer, downloaded(client, model, tmp_path).predict(whole)[-1:])


def test_a_bad_question_names_its_fault(searched, tables):
    (row,) = rows(tables[0][:1].assign(id="new"))
    for question, field in [
        ({"ids": ["nobody"]}, "ids"),
        ({"nodes": [{"id": "new"}]}, "nodes.0.age"),
        ({"nodes": [row, row | {"id": " "}]}, "nodes.1.id"),
        ({"nodes": [row], "edges": [{"source": "new"}]}, "edges.0.target"),
        ({"nodes": [row], "edges": [{"source": "new", "target": "nobody"}]}, "edges"),
        ({"dataset": upload(searched.client, train=b"a,r,b\n").json()["id"]}, "dataset"),
    ]:
        assert faulty_fields(predict(searched, question)) == [field]
    for cell in ("old", [1, "a"], {"a": {}}, [[]]):
        assert "'age'" in refusal(predict(searched, {"nodes": [row | {"age": cell}]}), 422)
    for cell in (9 * 10**19, True):
        sent, plain = (predict(searched, {"nodes": [row | {"age": a}]}) for a in (cell, 1.0 * cell))
        assert (sent.status_code, sent.json()) == (200, plain.json())
    assert "'new'" in refusal(predict(searched, {"nodes": [row, row]}), 422)
    featureless = upload(searched.client, edges=EDGES).json()["id"]
    assert "'age'" in refusal(predict(searched, {"dataset": featureless}), 422)
    refusal(predict(searched, {"dataset": "cora"}), 404)


def test_a_slow_prediction_stalls_nothing_and_holds_its_memory(searched, monkeypatch):
    budget, began, may_end = (
        searched.service.limits.predict_memory,
        *(threading.Event() for _ in "12"),
    )
    outputs = Model.outputs

    def slowly(model, graph):
        began.set()
        assert may_end.wait(120)
        return outputs(model, graph)

    monkeypatch.setattr(Model, "outputs", slowly)
    monkeypatch.setattr(prediction, "memory_needed", lambda *_: Need(budget * 2 // 3, budget))
    route = f"{API}/models/{searched.model}/predict"
    with client_of(searched.service) as client, ThreadPoolExecutor(1) as threads:
        slow = threads.submit(client.post, route)
        assert began.wait(120)
        listing, second = client.get(f"{API}/jobs"), client.post(route)
        may_end.set()
        assert (listing.status_code, slow.result().status_code) == (200, 200)
        assert "try again" in refusal(second, 429)
        assert int(second.headers["retry-after"]) > 0
        link = {"edges": [{"source": "c00001", "target": "c00002"}]}
        assert client.post(route, json=link).status_code == 200

        # Stored nodes that were scored once need no second pass.
        monkeypatch.setattr(prediction, "memory_needed", lambda *_: Need(budget + 1, budget))
        assert client.post(route, json={"ids": ["c00001"]}).status_code == 200
        assert "bundle" in refusal(client.post(route, json=link), 429)


def test_artifacts_are_the_files_directly_in_the_jobs_folder(searched):
    client, route = searched.client, f"{API}/jobs/{searched.job['id']}/artifacts"
    folder = searched.service.home.job_folder(searched.job["id"])
    (folder / "link").symlink_to(searched.service.home.path / "ledger.sqlite")
    sizes = {item["name"]: item["bytes"] for item in client.get(route).json()["items"]}
    assert set(sizes) == {"front.csv", "trials.csv", "report.html"}

    table = client.get(f"{route}/front.csv")
    assert table.content == (folder / "front.csv").read_bytes()
    assert len(table.content) == sizes["front.csv"]
    assert table.headers["content-disposition"] == 'attachment; filename="front.csv"'
    report = client.get(f"{route}/report.html")
    assert report.headers["content-security-policy"].startswith("sandbox;")
    for name in ("link", "artefacts", "artefacts%2Ft1", "..%2F..%2Fledger.sqlite", "%00", "*"):
        refusal(client.get(f"{route}/{name}"), 404)
    refusal(client.get(f"{route}/front.csv", headers={"Range": "bytes=99999999-"}), 416)


def test_workers_are_listed_and_the_server_is_ready(searched):
    (worker,) = searched.client.get(f"{API}/workers").json()["items"]
    assert (worker["device"], worker["state"]) == ("cpu", "idle")
    assert searched.client.get("/readyz").json() == {"status": "ok"}
