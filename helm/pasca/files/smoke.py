"""What `helm test` runs: one small training, through the server, a worker and the store."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pasca

NODES = 120

with tempfile.TemporaryDirectory() as folder, pasca.Client() as client:
    nodes = (f"{node},class{node % 2},{node % 2 + node % 5 / 10}" for node in range(NODES))
    edges = (f"{node},{(node + 2) % NODES}" for node in range(NODES))
    Path(folder, "nodes.csv").write_text("\n".join(["id,label,size", *nodes]))
    Path(folder, "edges.csv").write_text("\n".join(["source,target", *edges]))
    dataset = client.upload(folder, name="helm test")["id"]
    job = client.wait(client.submit("train", dataset, arch="sgc")["id"])
    print(f"Trained on {job['result']['device']}, with {len(client.workers())} workers connected.")
    client.delete(job["id"])
    with suppress(pasca.InputError):  # The job of a test that failed may still have it.
        client.delete_dataset(dataset)
