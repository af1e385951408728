"""A blend on the page, and over REST."""

import pytest
from playwright.sync_api import expect

import pasca
from tests.dashboard.steps import PHONE, download
from tests.jobs.test_blends import OPTIONS, two_causes


@pytest.mark.slow
def test_a_blend_shows_its_members_and_can_be_downloaded(page, working, tmp_path):
    graph = pasca.Graph.from_frames(*two_causes())
    with pasca.Client(working.url) as client:
        dataset = working.service.add_dataset(graph, "Pairs").id
        job = client.wait(client.submit("search", dataset, device="cpu", **OPTIONS)["id"])
    best = job["result"]["best"]
    page.set_viewport_size(PHONE)
    page.goto(f"{working.url}/#/jobs/{job['id']}")
    expect(page.locator(".model h2")).to_contain_text(best["id"])
    expect(page.locator(".member .pipeline")).to_have_count(len(best["members"]))
    expect(page.get_by_text("a blend of").first).to_contain_text(best["members"][0]["id"])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    model = pasca.load_model(download(page, "Download bundle", tmp_path / "model.zip"))
    assert model.manifest.record.id == best["id"]
