"""Numbers and sets of labels, from the upload to the predictions."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import choose_files, chosen, download, fill_job_form, press, state

pytestmark = pytest.mark.slow

BRIEF = '{"epochs": 15, "transform_steps": [1], "post_steps": [0, 1, 2]}'


def import_labelled(page, site, customers, folder, label, task=None):
    nodes = pd.read_csv(customers / "nodes.csv")
    nodes.assign(label=label(nodes)).to_csv(folder / "nodes.csv", index=False)
    files = {"nodes": folder / "nodes.csv", "edges": customers / "edges.csv"}
    choose_files(page, site, "graph", task or "Amounts", **files)
    if task:
        page.get_by_label("Task").select_option(task)
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text(task or "Amounts")


def predictions(page, folder):
    press(page, "Predict…")
    return pd.read_csv(download(page, "Download predictions", folder / "predictions.csv"))


def test_a_search_for_the_least_error_in_a_large_unit(page, working, customers, tmp_path):
    amounts = np.random.default_rng(0).normal(250_000, 40_000, 400).round(2)
    import_labelled(page, working, customers, tmp_path, lambda nodes: amounts)
    expect(page.locator(".figures")).to_contain_text("each with a number")
    expect(page.locator("main")).to_contain_text(f"Greatest{amounts.max():,.0f}")

    options = {"trials": "3", "finalists": "0", "metric": ["mae"], "space": ["custom…"]}
    fill_job_form(page, "Search", **options)
    page.locator("textarea[name=space]").fill(BRIEF)
    press(page, "Start")
    expect(state(page)).to_have_text("succeeded")
    front = working.service.job(page.url.rpartition("/")[2]).result["front"]
    best = min(front, key=lambda model: model["val_score"])
    expect(chosen(page)).to_have_text(best["id"])
    expect(page.locator(".model .figures")).to_contain_text(f"Validation{best['val_score']:,.0f}")
    expect(page.locator(".front-chart")).to_contain_text("absolute error, validation (lower is")
    # Better is up, as for any other metric.
    heights = [float(dot.get_attribute("cy")) for dot in page.locator("circle.on-front").all()]
    assert float(page.locator("circle.chosen").get_attribute("cy")) == min(heights)

    table = predictions(page, tmp_path)
    assert list(table) == ["id", "prediction"]
    assert table["prediction"].mean() == pytest.approx(amounts.mean(), rel=0.1)

    press(page, "Trials", "link")
    press(page, "Mean absolute error, validation")
    expect(page.locator("tbody td").nth(1)).to_have_text(f"{best['val_score']:,.0f}")


def test_a_model_that_reads_labels_is_drawn_and_predicts(page, working, customers, tmp_path):
    import_labelled(page, working, customers, tmp_path, lambda nodes: nodes["age"], "regression")
    fill_job_form(page, "Training", arch=["sgc"], seeds="1", settings='{"epochs": 10}')
    page.locator("[name=neighbour_labels]").check()
    press(page, "Start")
    expect(page.locator(".pipeline")).to_contain_text("Read known labelsof other nodes, within 3")
    expect(page.locator(".model")).to_contain_text("a graph that it scores must have some too")
    assert len(predictions(page, tmp_path)) == 400


def test_one_training_on_sets_of_labels(page, working, customers, tmp_path):
    def sets(nodes):
        return np.where(nodes["age"] > 40, "older|client", "client")

    import_labelled(page, working, customers, tmp_path, sets, "multilabel")
    expect(page.locator(".figures")).to_contain_text("2 classes, any number for each node")
    fill_job_form(page, "Training", arch=["sgc"], seeds="1", settings='{"epochs": 10}')
    press(page, "Start")
    expect(page.locator(".figures").first).to_contain_text("Micro F1, validation")
    table = predictions(page, tmp_path)
    assert list(table) == ["id", "prediction", "probability_client", "probability_older"]
    assert "±" not in page.locator("main").inner_text()
