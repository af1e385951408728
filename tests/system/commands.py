"""Running `pasca` as a user does, with real Ray."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psutil

PASCA = [sys.executable, "-m", "pasca"]
MARK = "MARK_OF_TEST"


def marked_environment(folder):
    """Every process that descends from a command inherits the mark."""
    return os.environ | {MARK: str(folder), "SPT_NOENV": "1"}


def processes_of(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found.append(process)
    return found


def pasca_json(folder, *arguments, prefix=(), environment=None):
    finished = subprocess.run(
        [*prefix, *PASCA, *map(str, arguments), "--json"],
        cwd=folder,
        env=marked_environment(folder) | (environment or {}),
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def finished_trials(run):
    """By key, the time at which each ended."""
    query = "SELECT key, ended_at FROM tasks WHERE key GLOB 't[0-9]*' AND state = 'succeeded'"
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{run}/ledger.sqlite?mode=ro", uri=True)) as ledger,
    ):
        return dict(ledger.execute(query))
    return {}
