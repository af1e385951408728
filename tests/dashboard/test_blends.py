"""A blend on the page, in the report and in the terminal."""

import html

import pytest
from playwright.sync_api import expect

import pasca
from pasca.cli.results import print_job
from tests.dashboard.steps import PHONE, download, press
from tests.jobs.test_blends import OPTIONS, two_causes


@pytest.mark.slow
def test_a_blend_shows_its_members_and_can_be_downloaded(page, working, tmp_path, capsys):
    graph = pasca.Graph.from_frames(*two_causes())
    options = OPTIONS | {"device": "cpu", "finalists": 4, "retrain": "close"}
    with pasca.Client(working.url) as client:
        dataset = working.service.add_dataset(graph, "Pairs").id
        job = client.wait(client.submit("search", dataset, **options)["id"])
    best = job["result"]["best"]
    page.set_viewport_size(PHONE)
    page.goto(f"{working.url}/#/jobs/{job['id']}")
    expect(page.locator(".model h2")).to_contain_text(best["id"])
    expect(page.locator(".member .pipeline")).to_have_count(len(best["members"]))
    expect(page.get_by_text("a blend of").first).to_contain_text(best["members"][0]["id"])
    expect(page.locator(".model")).to_contain_text("A blend: it averages")
    expect(page.locator(".front-chart text.blend")).to_be_visible()
    expect(page.get_by_text("leading finalists get all seeds")).to_be_visible()
    # Trees learn both causes at once, and this space has none.
    expect(page.get_by_text("the baseline trees, validates better")).to_be_visible()
    assert page.get_by_role("slider").bounding_box()["width"] > PHONE["width"] / 2
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    model = pasca.load_model(download(page, "Download bundle", tmp_path / "model.zip"))
    assert model.manifest.record.id == best["id"]

    press(page, "Files and spec", "link")
    report = download(page, "report.html", tmp_path / "report.html").read_text()
    print_job(working.service.job(job["id"]), None)
    printed = capsys.readouterr().out
    for remark in ("is of one seed", "validates better than the best"):
        assert remark in report
        assert remark in printed
    for member in model.manifest.record.members:
        assert f"{member.share:.0%} {member.id}: {member.architecture}" in html.unescape(report)
        assert f"{member.share:.0%} of it is {member.architecture}" in printed
