"""A child process that holds Ray, and ends with its parent.

The child reads its orders from its first line of input, and cleans up when its input closes. That
happens however the parent ends, so not even `kill -9` leaves a process or a folder behind.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn, Self

import psutil
from pydantic import BaseModel

from pasca.errors import PascaError

# The exit status of a child whose last line of output says why it gave up.
GAVE_UP = 3
_STOP_SECONDS = 60
# Ray's sockets lie deep inside its folder, and a socket's path may have about 100 characters.
_LONGEST_TEMP_PATH = 16


def new_ray_folder() -> Path:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    return Path(tempfile.mkdtemp(prefix="pasca-", dir=parent))


class TiedProcess:
    """The parent's end. `module` calls `run_tied`."""

    def __init__(self, module: str, orders: BaseModel, output: IO[str] | None = None) -> None:
        self._folder = new_ray_folder()
        self.process = subprocess.Popen(
            # -P: a file in the working folder must not stand in for a module.
            [sys.executable, "-P", "-m", module, self._folder],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=Path(output.name).parent if output else None,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent, which then stops this.
        )
        print(orders.model_dump_json(), file=self.process.stdin, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=_STOP_SECONDS)
        finally:
            # Whatever a child that crashed or hung has left.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            shutil.rmtree(self._folder, ignore_errors=True)


def run_tied(work: Callable[[str, Path, threading.Event], None]) -> NoReturn:
    """The child's end. `work` gets the orders, a folder, and the event that asks it to return."""
    # Ray forks only to start programs, and gRPC would complain of each.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    orders, folder, stop = sys.stdin.readline(), Path(sys.argv[1]), threading.Event()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    last_words = ""
    try:
        work(orders, folder, stop)
    except PascaError as error:
        last_words = f"{error}\n"
    except BaseException:
        last_words = traceback.format_exc()
    kill_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        print(last_words, end="", file=sys.stderr, flush=True)
    os._exit(GAVE_UP if last_words else 0)  # Ray's exit handlers would wait for a lost head.


def kill_descendants(spared: frozenset[psutil.Process] = frozenset()) -> None:
    """Ray's own shutdown does not wait for its agents and workers."""
    own = psutil.Process()
    for child in set(own.children()) - spared:
        with suppress(psutil.NoSuchProcess):
            child.suspend()  # So that it starts no other meanwhile.
    doomed = set(own.children(recursive=True)) - spared
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for_end(doomed, seconds=5)


def wait_for_end(processes: set[psutil.Process], seconds: float) -> None:
    """Unlike `psutil.wait_procs`, this does not wait for someone to collect an exit status."""
    deadline = time.monotonic() + seconds
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
