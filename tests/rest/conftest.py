from types import SimpleNamespace

import pytest

from tests.in_process import QUICK, in_process_service
from tests.rest.support import client_of, finished, upload_folder


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It has no workers, so its jobs never end."""
    with in_process_service(tmp_path_factory.mktemp("home"), workers=0) as service:
        yield service


@pytest.fixture(scope="module")
def client(service):
    with client_of(service) as client:
        yield client


@pytest.fixture(scope="module")
def dataset(client, customers):
    return upload_folder(client, customers)


@pytest.fixture(scope="module")
def searched(tmp_path_factory, customers):
    """A service on which one search has run."""
    with (
        in_process_service(tmp_path_factory.mktemp("home")) as service,
        client_of(service) as client,
    ):
        dataset = upload_folder(client, customers)
        space = QUICK | {"pre_steps": [2], "post_steps": [1]}
        job = finished(client, type="search", dataset=dataset, trials=2, space=space, finalists=0)
        model = job["result"]["best"]["id"]
        yield SimpleNamespace(service=service, client=client, dataset=dataset, job=job, model=model)
