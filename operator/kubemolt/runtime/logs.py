"""One stream of structured logs, Kopf's included."""

import asyncio
import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict


def _without_traceback(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {key: value for key, value in event.items() if key != "exc_info"}


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop goes on with the TLS handshake of a request that was cancelled, and then finds its socket closed."""
    if not ("transport" in context and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)


def configure(*, verbose: bool, only: str | None = None) -> None:
    """With `only`, nothing is logged but that module's warnings."""
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # Plain tracebacks: a pretty one prints local variables, which can hold credentials.
        _without_traceback if only else structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    console = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    renderer = console if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("kopf").setLevel(logging.WARNING)
    logging.getLogger(only or "kubemolt").setLevel(
        logging.WARNING if only else logging.DEBUG if verbose else logging.INFO
    )
    if only:
        logging.getLogger().setLevel(logging.CRITICAL)
