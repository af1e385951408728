"""Workers on this machine. Ray runs in a child, so the caller's process is left as it was."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Self

from pasca.cluster.plan import PoolPlan
from pasca.errors import JobFailedError

_STOP_SECONDS = 60


class LocalPool:
    def __init__(self, plan: PoolPlan, log: Path) -> None:
        self._log = log
        with log.open("a") as output:
            self._host = subprocess.Popen(
                # -P: a file in the working folder must not stand in for a module.
                [sys.executable, "-P", "-m", "pasca.cluster.host"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                text=True,
                start_new_session=True,  # Ctrl-C is for the parent, which then stops this.
            )
        print(plan.model_dump_json(), file=self._host.stdin, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._host.communicate(timeout=_STOP_SECONDS)
        # Whatever a host that crashed or hung has left in its process group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._host.pid, signal.SIGKILL)
        self._host.wait()

    def check(self) -> None:
        if self._host.poll() is not None:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            reason = last_words.removeprefix("pasca.errors.JobFailedError: ")
            raise JobFailedError(f"The workers stopped (see {self._log}). {reason}".strip())
