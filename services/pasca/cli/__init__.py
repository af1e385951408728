"""The `pasca` command."""

import gc
import signal
import sys

from pasca.garbage import collect_seldom


def main() -> None:
    # Both stop a job so that it can be resumed, also where a shell started it in the background.
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, signal.default_int_handler)
    collect_seldom()
    try:
        from pasca.cli.entry import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Or leaving would go through all of torch's objects once more.
