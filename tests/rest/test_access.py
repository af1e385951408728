import logging
import re
import socket

import pytest

from tests.rest.support import API, TOKEN, client_of, listening, refusal

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def locked(service):
    with client_of(service, TOKEN) as client:
        yield client


def test_every_route_but_the_health_checks_needs_the_token(locked):
    refusal(locked.get("/openapi.json"), 401)
    open_routes = []
    for path, operations in locked.get("/openapi.json", headers=BEARER).json()["paths"].items():
        for method, operation in operations.items():
            answer = locked.request(method, re.sub("{.*?}", "j1", path))
            assert (answer.status_code == 401) == ("security" in operation)
            open_routes += [path] * (answer.status_code != 401)
    assert open_routes == ["/healthz", "/readyz"]
    for page in ("/", "/docs", "/docs/start.js"):
        assert locked.get(page).status_code == 200


@pytest.mark.parametrize(
    "given", [TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer", "Bearer é"]
)
def test_a_wrong_token_is_refused(locked, given):
    answer = locked.get(f"{API}/jobs", headers={"Authorization": given.encode()})
    refusal(answer, 401)
    assert answer.headers["www-authenticate"] == "Bearer"


def test_with_the_token_any_host_name_will_do(locked):
    assert locked.get(f"{API}/jobs", headers=BEARER | {"Host": "pasca.example"}).status_code == 200


def test_a_stranger_is_refused_before_sending_a_body(service):
    with (
        listening(service, TOKEN) as port,
        socket.create_connection(("127.0.0.1", port), timeout=120) as connection,
    ):
        head = f"POST {API}/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "none"}, 200),
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_without_a_token_no_other_site_can_drive_it(client, headers, status):
    assert client.get(f"{API}/jobs", headers=headers).status_code == status


def test_another_site_may_link_to_the_dashboard(client):
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_answers_and_refusals_carry_security_headers(locked):
    for path in ("/healthz", "/docs", "/metrics"):
        headers = locked.get(path).headers
        assert headers["x-content-type-options"] == "nosniff"
        assert "frame-ancestors 'none'" in headers["content-security-policy"]


def test_only_the_token_learns_why_the_server_is_not_ready(locked, service, monkeypatch):
    monkeypatch.setattr(service, "troubles", lambda: ["/srv/ledger.sqlite cannot be used."])
    assert locked.get("/healthz").status_code == 200
    assert "/srv" in refusal(locked.get("/readyz", headers=BEARER), 503)
    assert "/srv" not in refusal(locked.get("/readyz"), 503)


def test_the_log_has_ids_and_no_token(locked, dataset, caplog):
    with caplog.at_level(logging.INFO, "pasca"):
        request = {"type": "search", "dataset": dataset}
        job = locked.post(f"{API}/jobs", json=request, headers=BEARER).json()["id"]
        locked.post(f"{API}/jobs/{job}/cancel?token={TOKEN}", headers=BEARER)
        locked.get(f"/{TOKEN}")
    lines = [vars(record) for record in caplog.records if record.msg == "request"]
    assert [(line["route"], line["status"], line.get("job")) for line in lines] == [
        ("/api/v1/jobs", 201, job),
        ("/api/v1/jobs/{job_id}/cancel", 200, job),
        ("none", 401, None),
    ]
    assert TOKEN not in str(lines)


def test_a_crash_is_a_problem_that_tells_only_the_log(client, service, monkeypatch, caplog):
    monkeypatch.setattr(service, "workers", lambda: {}["a secret"])
    assert "secret" not in refusal(client.get(f"{API}/workers"), 500)
    assert "a secret" in caplog.text
