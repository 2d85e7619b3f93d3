"""How a command ends when it cannot do its work: with one line, and the exit code 2."""

import asyncio
import signal
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

import typer

from kubemolt.cluster.errors import ApiError, NoCredentials

ERROR = 2
INTERRUPTED = 130


class Failure(Exception):
    pass


def printable(text: object) -> str:
    """Names and messages come from files and clusters, and must not steer the terminal."""
    return "".join(each if each.isprintable() else " " if each.isspace() else repr(each)[1:-1] for each in str(text))


@contextmanager
def errors_as_one_line(*expected: type[Exception]) -> Iterator[None]:
    expected = (Failure, OSError, *expected)
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly.
    except expected as error:
        typer.echo(f"kubemolt: {printable(error)}", err=True)
        raise typer.Exit(ERROR) from None


async def _until_signalled(work: Awaitable[int]) -> int:
    task = asyncio.ensure_future(work)
    for each in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, task.cancel)
    return await task


def finish(work: Awaitable[int]) -> None:
    with errors_as_one_line(NoCredentials, ApiError):
        try:
            raise typer.Exit(asyncio.run(_until_signalled(work)))
        except KeyboardInterrupt, asyncio.CancelledError:
            raise typer.Exit(INTERRUPTED) from None
