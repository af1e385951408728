"""A pool of workers. Ray runs in a child, so the caller's process is left as it was."""

from pathlib import Path

from pasca.cluster.plan import PoolPlan
from pasca.cluster.tied import GAVE_UP, TiedProcess
from pasca.errors import JobFailedError


class Pool(TiedProcess):
    def __init__(self, plan: PoolPlan, log: Path) -> None:
        self._log = log
        with log.open("a") as output:
            super().__init__("pasca.cluster.host", plan, output)

    def check(self) -> None:
        if (status := self.process.poll()) is None:
            return
        reason = f"The process that held them ended with status {status}."
        if status == GAVE_UP:
            reason = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise JobFailedError(f"The workers stopped (see {self._log}). {reason}")
