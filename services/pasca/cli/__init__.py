"""The `pasca` command."""

import signal
import sys


def main() -> None:
    # A polite kill, or a closed terminal, stops a job the way that Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from pasca.cli.commands import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
