"""A child process that holds Ray, and ends with its parent.

The child reads its options from its first line of input, and cleans up when its input closes. That
happens however the parent ends, so not even `kill -9` leaves a process or a folder behind.
"""

import os
import platform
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

from pasca.errors import InputError, PascaError
from pasca.garbage import collect_seldom

# The exit status of a child whose last line of output says why it gave up.
GAVE_UP = 3
_STOP_SECONDS = 60
# Ray's sockets lie deep inside its folder, and a socket's path may have about 100 characters.
_LONGEST_TEMP_PATH = 16


def refuse_windows() -> None:
    """Workers are started, ranked and stopped with POSIX's process groups and signals."""
    if platform.system() == "Windows":
        raise InputError("pasca cannot run workers on Windows: run it in WSL.")


def new_ray_folder() -> Path:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH else "/tmp"
    return Path(tempfile.mkdtemp(prefix="pasca-", dir=parent))


class ChildProcess:
    """The parent's end. `module` calls `run_child`."""

    def __init__(self, module: str, options: BaseModel, output: IO[str] | None = None) -> None:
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
        print(options.model_dump_json(), file=self.process.stdin, flush=True)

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


def run_child(work: Callable[[str, Path, threading.Event], None]) -> NoReturn:
    """The child's end. `work` gets the options, a folder, and an event that asks it to return."""
    # Ray forks only to start programs, and gRPC would complain of each.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    collect_seldom()
    options_json, folder, stop = sys.stdin.readline(), Path(sys.argv[1]), threading.Event()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    failure = ""
    try:
        work(options_json, folder, stop)
    except PascaError as error:
        failure = f"{error}\n"
    except BaseException:
        failure = traceback.format_exc()
    kill_descendants()
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        print(failure, end="", file=sys.stderr, flush=True)
    os._exit(GAVE_UP if failure else 0)  # Ray's exit handlers would wait for a lost head.


def kill_descendants() -> None:
    """Kill and await every descendant. Ray's own shutdown leaves agents and workers running."""
    own = psutil.Process()
    for child in own.children():
        with suppress(psutil.NoSuchProcess):
            child.suspend()  # So that it starts no other meanwhile.
    doomed = set(own.children(recursive=True))
    for process in doomed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for_end(doomed, seconds=5)


def wait_for_end(processes: set[psutil.Process], seconds: float) -> None:
    """Wait until they have ended. `psutil.wait_procs` would wait for them to be reaped too."""
    deadline = time.monotonic() + seconds
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
