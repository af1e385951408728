"""The server's log: a JSON object a line. It is silent unless `pasca serve` turns it on."""

import logging
from typing import Any

import structlog

# Goes through the standard library, so a program that embeds pasca decides what it sees.
log: Any = structlog.wrap_logger(
    logging.getLogger("pasca.server"),
    processors=[structlog.stdlib.filter_by_level, structlog.stdlib.render_to_log_kwargs],
    wrapper_class=structlog.stdlib.BoundLogger,
)
logging.getLogger("pasca.server").addHandler(logging.NullHandler())


def log_as_json() -> None:
    """Send pasca's events, and its libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.format_exc_info,
            ],
            processor=structlog.processors.JSONRenderer(),
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("pasca").setLevel(logging.INFO)
