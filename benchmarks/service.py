"""`pasca serve` with many trials in its ledger, and with many clients during a search."""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import httpx

import pasca
from benchmarks.measure import median_seconds
from examples import make_graph
from pasca.server.home import Home
from tests.dashboard.browser import chromium
from tests.dashboard.ledgers import insert, stopped_search, trial
from tests.redis_server import wait_until
from tests.system.serving import Server

WORKERS = 2
# Asked at every frame. Playwright's own wait for a selector can be half a second late.
IS_SHOWN = "(selector) => document.querySelector(selector) !== null"
POLLED = ("", "/front", "/trials")


def fill_home(folder: Path, graph: Path, sizes: list[int]) -> tuple[str, list[str]]:
    """The searches have no result, so their fronts must come from their trials."""
    with Home(folder, own=True, create=True) as home:
        dataset = home.add_dataset(pasca.load_graph(graph))
        trials = [trial(number + 1) for number in range(max(sizes))]
        jobs = [stopped_search(home.ledger, dataset) for _ in sizes]
        for job, size in zip(jobs, sizes, strict=True):
            insert(home.ledger, job, *trials[:size])
    return dataset, jobs


def time_page(url: str, job: str) -> None:
    """From an empty browser cache until the chart is drawn and a key has chosen another model."""
    with chromium() as browser:
        browser.new_page().goto(f"{url}/healthz")
        for name in ("the server's first request", "a later visit"):
            page = browser.new_page(viewport={"width": 1360, "height": 860})
            started = time.perf_counter()
            page.goto(f"{url}/#/jobs/{job}")
            page.wait_for_function(IS_SHOWN, arg="circle.chosen")
            page.press(".front-chart", "Home")
            page.wait_for_function(IS_SHOWN, arg=".model-body:not([inert]) .pipeline")
            print(f"Page usable, {name}: {time.perf_counter() - started:.2f} s (target 2 s)")
            page.close()


def time_fronts(api: httpx.Client, jobs: dict[str, str]) -> None:
    fronts = {name: partial(api.get, f"/jobs/{job}/front") for name, job in jobs.items()}
    cold = {name: front().raise_for_status() for name, front in fronts.items()}
    warm = median_seconds(fronts, rounds=100)
    for name, answer in cold.items():
        print(
            f"Front of {name}, {len(answer.json()['items'])} models: "
            f"first {1e3 * answer.elapsed.total_seconds():.0f} ms, then {1e3 * warm[name]:.1f} ms"
        )
    small, large = warm.values()
    print(f"Ratio: {large / small:.2f} (target: at most 3)")


async def poll(base_url: str, job: str, clients: int) -> None:
    """Each client holds the event stream, and asks for one of three documents every second."""
    seconds: list[float] = []
    outcomes: Counter[object] = Counter()

    async def client(number: int) -> int:
        async with httpx.AsyncClient(base_url=base_url, timeout=60) as api:
            stream = asyncio.create_task(api.get(f"/jobs/{job}/events"))
            await asyncio.sleep(number / clients)
            while not stream.done():
                number += 1
                try:
                    answer = await api.get(f"/jobs/{job}{POLLED[number % len(POLLED)]}")
                    seconds.append(answer.elapsed.total_seconds())
                    outcomes[answer.status_code] += 1
                except httpx.HTTPError as error:
                    outcomes[type(error).__name__] += 1
                await asyncio.sleep(1)
            return stream.result().raise_for_status().text.count("event: trial")

    trials = await asyncio.gather(*map(client, range(clients)))
    cuts = statistics.quantiles(seconds, n=100)
    print(
        f"{clients} clients: {outcomes.total() - outcomes[200]} errors (target 0), outcomes "
        f"{dict(outcomes)}, median {1e3 * cuts[49]:.0f} ms, 99th percentile "
        f"{1e3 * cuts[98]:.0f} ms, trial events for each {sorted(set(trials))}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=2000, help="trials in the larger ledger job")
    parser.add_argument("--trials", type=int, default=40, help="of the real search")
    parser.add_argument("--clients", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, stored = Path(name), options.stored
        make_graph.main(str(folder / "graph"))
        server = Server(folder, "--workers", WORKERS)
        sizes = [stored, stored // 10, stored]
        dataset, (shown, small, large) = fill_home(server.home, folder / "graph", sizes)
        base_url = f"{server.url}/api/v1"
        with server, httpx.Client(base_url=base_url, timeout=60) as api:
            wait_until(
                lambda: len(api.get("/workers").json()["items"]) == WORKERS, "workers", seconds=300
            )
            time_page(server.url, shown)
            time_fronts(api, {f"{stored // 10} trials": small, f"{stored} trials": large})
            spec = {"type": "search", "dataset": dataset, "trials": options.trials}
            job = api.post("/jobs", json=spec).raise_for_status().json()["id"]
            asyncio.run(poll(base_url, job, options.clients))
            print("The search has", api.get(f"/jobs/{job}").json()["state"])


if __name__ == "__main__":
    main()
