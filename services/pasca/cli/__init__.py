"""The `pasca` command."""

import signal
import sys


def main() -> None:
    # Both stop a job so that it can be resumed, also where a shell started it in the background.
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, signal.default_int_handler)
    try:
        from pasca.cli.entry import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
