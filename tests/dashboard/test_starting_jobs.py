"""The form of a new job runs what it shows, once."""

import re
from types import SimpleNamespace

import pandas as pd
import pytest
from playwright.sync_api import expect

import pasca
from pasca.linkpred.checkpoint import Checkpoint
from tests.dashboard.ledgers import insert, stopped_search, trial
from tests.dashboard.steps import press
from tests.linkpred.support import write_world

pytestmark = pytest.mark.slow

CHECKPOINTS = "tests/linkpred/checkpoints_version_1"


def choose_type(page, label):
    page.get_by_role("radio", name=re.compile(f"^{label}")).check()


def started(page, site):
    """The spec of the job that Start makes."""
    press(page, "Start")
    page.wait_for_url(re.compile("#/jobs/"))
    return site.service.cancel(page.url.rpartition("/")[2]).spec


@pytest.fixture(scope="module")
def stored(idle, tmp_path_factory):
    """Beside each of these there is a newer one of its kind."""
    edges = pd.DataFrame({"source": [1], "target": [2]})
    with pasca.Client(idle.url) as client:
        worlds = [
            client.upload_triples(train=folder / "train.tsv", valid=folder / "valid.tsv")["id"]
            for folder in (write_world(tmp_path_factory.mktemp("kg") / "w", seed=n) for n in (0, 1))
        ]
    idle.service.add_dataset(pasca.Graph.from_frames(None, edges), "Newer")
    return SimpleNamespace(graph=idle.dataset, triples=worlds[0])


def test_a_missing_checkpoint_can_be_uploaded_on_the_way(page, idle, stored, tmp_path, request):
    page.goto(f"{idle.url}/#/new?dataset={stored.triples}")
    choose_type(page, "Link evaluation")
    press(page, "Upload a checkpoint", "link")

    page.locator("[type=file]").set_input_files(
        {"name": "it's 3g.pth", "mimeType": "application/zip", "buffer": b"PK\x03\x04"}
    )
    command = f"pasca upload 'it'\\''s 3g.pth' --server {idle.url}"
    expect(page.locator(".command")).to_have_text(command)

    folder = request.config.rootpath / CHECKPOINTS
    page.locator("[type=file]").set_input_files(folder / "ultra/weights.safetensors")
    expect(page.locator(".command")).to_have_count(0)
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("New job")
    spec = started(page, idle)
    assert spec["dataset"] == stored.triples

    newer = Checkpoint.from_bytes((folder / "nbfnet/weights.safetensors").read_bytes())
    idle.service.add_dataset(newer, "Newer")
    page.goto(f"{idle.url}/#/datasets/{spec['checkpoint']}")
    press(page, "Start a job", "link")
    expect(page.get_by_label("Data set")).to_have_value("")
    page.get_by_label("Data set").select_option(stored.triples)
    for label in ("Search", "Link prediction", "Link evaluation"):
        choose_type(page, label)
    assert started(page, idle) == spec


def test_another_type_keeps_the_data_set_and_what_was_typed(page, idle, stored):
    page.goto(f"{idle.url}/#/datasets/{stored.graph}")
    press(page, "Start a job", "link")
    page.locator("[name=trials]").fill("7")
    page.get_by_text("More options").click()
    page.locator("[name=seed]").fill("11")
    page.locator("[name=inductive]").check()
    page.locator("select[name=space]").select_option("custom…")
    page.locator("textarea[name=space]").fill('{"pre_steps": ')
    choose_type(page, "Link search")
    choose_type(page, "Search")
    expect(page.locator("[name=trials]")).to_have_value("7")
    expect(page.locator("textarea[name=space]")).to_have_value('{"pre_steps":')

    choose_type(page, "Training")
    expect(page.locator("[name=arch] option[value=mlp]")).to_contain_text("ignores the edges")
    page.locator("[name=arch]").select_option("custom…")
    expect(page.locator("[name=head] :checked")).to_have_text("mlp: a small network")
    expect(page.locator("[name=pre_aggregator] :checked")).to_have_text("aug_na: random walk")
    expect(page.locator("[name=codes]")).to_have_accessible_description(re.compile("many values"))
    page.locator("[name=arch]").select_option("pasca-v2")
    spec = started(page, idle)
    assert (spec["dataset"], spec["seed"], spec["inductive"]) == (stored.graph, 11, True)
    assert spec["arch"]["pre_steps"] > 0


def test_a_number_of_seeds_goes_to_every_finalist_as_on_the_command_line(page, idle):
    page.goto(f"{idle.url}/#/new?dataset={idle.dataset}")
    page.get_by_text("More options").click()
    page.locator("[name=seeds]").fill("5")
    assert started(page, idle)["retrain"] == "all"


def test_an_unknown_data_set_is_not_replaced_in_silence(page, idle, stored):
    page.goto(f"{idle.url}/#/new?dataset=nothing")
    expect(page.locator(".notice")).to_contain_text("no usable data set 'nothing'")
    press(page, "Start")
    expect(page.locator("select:invalid:focus")).to_have_attribute("name", "dataset")


def test_a_lost_answer_makes_no_second_job(page, idle):
    page.excused = "net::ERR_"
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    before = len(idle.ledger.job_ids())
    page.goto(f"{idle.url}/#/new?dataset={idle.dataset}")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    started(page, idle)
    assert len(idle.ledger.job_ids()) == before + 1


def test_a_search_that_missed_its_latency_limit_is_run_with_another(page, idle, stored):
    choices = {"max_latency_ms": 0.001, "space": {"pre_steps": [2]}, "objectives": "error,cost"}
    choices |= {"finalists": 2, "retrain": "close"}
    job = stopped_search(idle.ledger, idle.dataset, **choices)
    insert(idle.ledger, job, trial(1))
    idle.ledger.update_job(job, state="failed", error="No model was within 0.001 ms.")
    page.goto(f"{idle.url}/#/jobs/{job}")
    expect(page.get_by_role("button", name="More trials")).to_be_enabled()
    expect(page.locator(".model h2")).to_have_text("No model")
    press(page, "Edit as new", "link")
    expect(page.get_by_label("Latency limit")).to_have_value("0.001")
    page.get_by_label("Latency limit").fill("5")
    assert started(page, idle) == idle.service.job(job).spec | {"max_latency_ms": 5}
