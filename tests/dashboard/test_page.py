"""The main paths of the dashboard, in a real browser."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

import pasca
from pasca.cli.entry import run
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.training import trial as training
from tests.dashboard.conftest import Site
from tests.dashboard.ledgers import insert, stopped_search, trial
from tests.dashboard.steps import (
    MARKUP,
    PHONE,
    chosen,
    download,
    fill_job_form,
    press,
    sign_in,
    state,
    tables_of,
    upload,
)
from tests.in_process import QUICK

TITLES_STAND_APART = """() => [...document.querySelectorAll(".parallel text:first-of-type")]
    .map((title) => title.getBoundingClientRect())
    .every((box, at, all) => !at || all[at - 1].right <= box.left)"""


def test_from_tables_to_a_bundle_that_predicts(page, working, customers, tmp_path, monkeypatch):
    turns, train = threading.Semaphore(0), training.train
    monkeypatch.setattr(
        training, "train", lambda *task: turns.acquire(timeout=300) and train(*task)
    )
    upload(page, working, "graph", "Customers", **tables_of(customers))
    expect(page.locator(".figures")).to_contain_text("Nodes400")

    fill_job_form(page, "Search", trials="0", finalists="1", seeds="1", space=["custom…"])
    page.locator("textarea[name=space]").fill(json.dumps(QUICK))
    page.excused = "status of 422"
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("“Trials” cannot be 0")
    expect(page.locator("[aria-invalid]:focus")).to_have_attribute("name", "trials")
    page.locator("[name=trials]").fill("3")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Waiting for the first trial")).to_be_visible()

    page.evaluate("window.wasNeverReloaded = true")
    turns.release()
    expect(chosen(page)).to_contain_text("-t1-")
    expect(page.get_by_role("button", name="Download bundle")).to_be_disabled()
    expect(page.get_by_text("once the job has finished")).to_be_visible()
    turns.release(2)
    expect(page.locator(".heading")).to_contain_text("3 trials · 183 models")
    expect(page.locator("td small", has_text=re.compile("-t[23]-")).first).to_be_visible()
    turns.release(4)  # The finalist and the baselines.
    expect(state(page)).to_have_text("succeeded")
    expect(page.locator("g.baseline")).to_have_text(["mlp", "sgc", "trees"])
    expect(page.locator("td .badge")).to_contain_text(["mlp", "sgc", "trees"])
    expect(page.locator("tbody tr").last).to_contain_text("one seed")
    assert page.evaluate("window.wasNeverReloaded")

    bundle = download(page, "Download bundle", tmp_path / "bundle.zip")
    assert run(["predict", str(bundle), str(customers), "--to", str(tmp_path / "local.csv")]) == 0
    model = pasca.load_model(bundle)
    assert chosen(page).inner_text() in model.manifest.model_dump_json()
    assert len(model.predict(pasca.load_graph(customers))) == 400

    press(page, "Predict…")
    expect(page.get_by_label("Data set")).to_contain_text("Customers")
    table = download(page, "Download predictions", tmp_path / "served.csv")
    assert table.read_text() == (tmp_path / "local.csv").read_text()

    page.locator("g.baseline path").last.click()
    baseline = pasca.load_model(download(page, "Download bundle", tmp_path / "baseline.zip"))
    assert baseline.manifest.record.id.endswith("-s1-m0")
    expect(page.locator(".model .facts")).to_contain_text("Rows hidden from a tree")
    expect(page.locator(".model")).not_to_contain_text(re.compile("Epoch|Hidden size|Batch size"))
    press(page, "Files and spec", "link")
    assert len(download(page, "trials.csv", tmp_path / "trials.csv").read_text().splitlines()) == 4


@pytest.mark.slow
def test_models_are_chosen_by_budget_key_and_click(page, idle):
    job = stopped_search(idle.ledger, idle.dataset)
    scores = [(0.6, 1.0, 10), (0.8, 4.0, 20), (0.9, 30.0, 30), (0.5, 4.0, 40)]
    insert(idle.ledger, job, trial(1, scores))
    page.goto(f"{idle.url}/#/jobs/{job}")
    expect(chosen(page)).to_have_text(f"{job}-t1-m2")

    page.get_by_label("Latency budget").fill("0.5")
    expect(page.get_by_text("No model on the front is within 0.5 ms")).to_be_visible()
    page.get_by_label("Latency budget").fill("29")
    expect(page.locator(".model h2")).to_have_text(f"{job}-t1-m1Best within 29 ms")

    page.locator(".front-chart").focus()
    for key, position in [("ArrowLeft", 0), ("End", 2), ("ArrowDown", 1), ("ArrowDown", 3)]:
        page.keyboard.press(key)
        expect(chosen(page)).to_have_text(f"{job}-t1-m{position}")
    page.reload()
    expect(page.locator(".model .figures")).to_contain_text("Validation0.500")
    expect(page.get_by_label("Latency budget")).to_have_value("29")

    page.locator("circle.on-front").first.click()
    expect(page.locator(".model .figures")).to_contain_text("Validation0.600")
    expect(page.locator(".pipeline")).to_contain_text("Transform")
    page.get_by_label("Horizontal axis").select_option("cost")
    expect(page.locator(".front-chart")).to_contain_text("Multiply-adds, logarithmic")


@pytest.mark.slow
def test_trials_sort_and_insights_name_what_matters(page, idle):
    job = stopped_search(idle.ledger, idle.dataset)
    insert(idle.ledger, job, trial(1, error=MARKUP), *map(trial, range(2, 61)))
    insert(idle.ledger, job, trial(61, [(0.999, 99.0, 10)]))
    page.set_viewport_size(PHONE)
    page.goto(f"{idle.url}/#/jobs/{job}/trials")
    expect(page.get_by_text(f"1 trial failed: {MARKUP}")).to_be_visible()
    expect(page.locator("th").nth(5)).to_have_text("Layers or tree depth")
    press(page, "Validation score")
    expect(page.locator("tbody td").first).to_have_text("Trial 61")
    page.reload()
    press(page, "Next")
    expect(page.locator("tbody tr").last).to_contain_text(f"Trial 1\N{EN DASH}failed{MARKUP}")

    press(page, "Insights", "link")
    expect(page.locator(".bars li:first-child > :first-child")).to_have_text(
        ["Hops of features", "Hidden size"]
    )
    expect(page.locator(".chart.medium path.line")).to_be_visible()
    expect(page.locator(".parallel")).to_contain_text("adaptive")
    page.wait_for_function(TITLES_STAND_APART)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_the_page_catches_up_after_losing_its_server(page, idle):
    page.excused = "net::ERR_|status of 404"
    job = idle.service.submit("search", idle.dataset, SearchSpec()).id
    insert(idle.ledger, job, trial(1, [(0.6, 1.0, 10)]))
    page.goto(f"{idle.url}/#/jobs/{job}")
    expect(page.locator(".notice.warning")).to_contain_text("worker")
    with idle.away():
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        insert(idle.ledger, job, trial(2, [(0.7, 2.0, 10)]))
    expect(page.locator("circle.on-front")).to_have_count(2)
    expect(page.get_by_text("Reconnecting")).to_be_hidden()

    for button, then in [("Cancel", "cancelled"), ("Resume", "running"), ("Cancel", "cancelled")]:
        press(page, button)
        expect(state(page)).to_have_text(then)
    press(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Jobs")
    page.go_back()
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


@pytest.mark.slow
def test_a_late_answer_does_not_hide_a_newer_state(page, idle):
    job = idle.service.submit("search", idle.dataset, SearchSpec()).id
    idle.service.cancel(job)
    held = []
    page.route("**/resume", lambda route: held.append((route, route.fetch())))
    page.goto(f"{idle.url}/#/jobs/{job}")
    with page.expect_response("**/events"):
        press(page, "Resume")
    expect(state(page)).to_have_text("running")
    ((route, answer),) = held
    assert answer.json()["state"] == "queued"
    with page.expect_response("**/events"):
        route.fulfill(response=answer)
    expect(state(page)).to_have_text("running")
    idle.service.cancel(job)


@pytest.mark.slow
def test_it_asks_for_the_token_until_it_is_right(page, idle):
    job = idle.service.submit("search", idle.dataset, SearchSpec()).id
    with Site(idle.service, "the-secret") as site:
        page.goto(f"{site.url}/#/jobs/{job}")
        sign_in(page, "another-secret")
        expect(page.get_by_text("That token was refused")).to_be_visible()
        sign_in(page, "the-secret")
        expect(page.get_by_text("Waiting for the first trial")).to_be_visible()
        insert(idle.ledger, job, trial(1))
        expect(chosen(page)).to_contain_text("-t1-")
        idle.service.cancel(job)
        page.reload()
        expect(page.locator(".pipeline")).to_be_visible()


@pytest.mark.slow
def test_names_stay_text_in_reports_and_plots(page, working, customers, tmp_path):
    nodes = (customers / "nodes.csv").read_text()
    (tmp_path / "nodes.csv").write_text(nodes.replace("family", MARKUP).replace("region", MARKUP))
    upload(
        page, working, "graph", MARKUP, nodes=tmp_path / "nodes.csv", edges=customers / "edges.csv"
    )
    expect(page.locator("td .clipped", has_text=MARKUP)).to_have_count(2)

    fill_job_form(page, "FastRP", dimension="16", iteration_weights="0, 1, 0.5")
    press(page, "Start")
    expect(page.locator(".legend")).to_contain_text(MARKUP)
    expect(page.locator(".figures")).to_contain_text("Nodes left all zero")
    press(page, "Jobs", "link")
    expect(page.locator("tbody tr").first).to_contain_text(f"{MARKUP}succeeded")
    expect(page.locator(".workers")).to_contain_text("worker-0")
    assert page.locator("main img").count() == 0


@pytest.mark.slow
def test_a_training_lists_its_seeds_after_its_tuning(page, working, customers):
    upload(page, working, "graph", "Customers", **tables_of(customers))
    fill_job_form(page, "Training", arch=["sgc"], seeds="2", tune="1", settings='{"epochs": 10}')
    press(page, "Start")
    expect(page.locator(".figures").first).to_contain_text("over 2 seeds")
    expect(page.locator(".pipeline")).to_contain_text("2 hops: random walk aug_na")
    expect(page.get_by_role("button", name="Download bundle")).to_be_enabled()
    press(page, "Trials", "link")
    expect(page.locator("tbody a")).to_have_text(["Tuning 1", "Seed 1", "Seed 2"])


@pytest.mark.slow
def test_from_triples_to_an_explained_answer(page, working, tmp_path):
    steps = {"next": 1, "skips": 2}
    triples = [f"e{n}\t{name}\te{(n + k) % 30}\n" for n in range(30) for name, k in steps.items()]
    (tmp_path / "train.tsv").write_text("".join(triples[6:]))
    (tmp_path / "valid.tsv").write_text("".join(triples[2:6]))
    upload(page, working, "triples", "Ring", **{p.stem: p for p in tmp_path.glob("*.tsv")})
    small = {"layers": "1,2", "width": "16", "epochs": "1", "batches_per_epoch": "2"}
    fill_job_form(page, "Link search", trials="2", strategy=["random"], **small)
    press(page, "Start")
    expect(state(page)).to_have_text("succeeded")
    expect(page.locator(".front-chart")).to_contain_text("Query time (ms)")

    checkpoint = download(page, "Download checkpoint", tmp_path / "best.safetensors")
    upload(page, working, "checkpoint", "Best", checkpoint=checkpoint)
    fill_job_form(page, "Link prediction", head="e9", relation="next", top="30", explain=True)
    page.set_viewport_size(PHONE)
    press(page, "Start")
    answer = page.locator(".answers > li", has_text="training fact")
    expect(answer).to_contain_text("e9 → next → e10")
    # A path has the card's width, and so no need to break a word.
    assert answer.locator(".paths").bounding_box()["width"] > 0.7 * PHONE["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
