import json
import shutil
from pathlib import Path

import pytest

from tests.in_process import in_process_service
from tests.rest.support import API, client_of

# A search, an embedding and a link predictor, with what the routes said of them. It was written
# with version 0002 of the ledger, and must never be regenerated.
VERSION_2 = Path(__file__).parent / "home_version_2"
ANSWERS = json.loads((VERSION_2 / "answers.json").read_text())


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = shutil.copytree(VERSION_2 / "home", tmp_path_factory.mktemp("stored") / "home")
    with in_process_service(home, workers=0) as service, client_of(service) as client:
        yield client


def cut_to(earlier, now):
    """`now` without the fields that were added since."""
    if isinstance(earlier, dict):
        return {name: cut_to(value, now[name]) for name, value in earlier.items()}
    if isinstance(earlier, list):
        return [cut_to(*pair) for pair in zip(earlier, now, strict=True)]
    return now


@pytest.mark.parametrize("route", ANSWERS)
def test_a_version_2_home_gives_the_answers_that_it_gave(client, route):
    assert cut_to(ANSWERS[route], client.get(f"{API}/{route}").json()) == ANSWERS[route]


def test_its_model_still_predicts(client):
    (search,) = (job for job in ANSWERS["jobs"]["items"] if job["type"] == "search")
    answer = client.post(f"{API}/models/{search['result']['best']['id']}/predict", json={})
    assert answer.status_code == 200, answer.text
    assert len(answer.json()["items"]) == 18
