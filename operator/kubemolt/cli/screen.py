"""What a command shows and asks. With -o, data goes to stdout and all else to stderr."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

import yaml
from rich.console import Console
from rich.text import Text

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cli.failure import Failure, printable
from kubemolt.cli.options import Flags, Format
from kubemolt.cli.suggestions import aimed
from kubemolt.deployers import scalars

MAX_VALUE_SHOWN = 200


def brief(value: Any) -> str:
    text = (
        "unset" if value is None else value if isinstance(value, str) and value else json.dumps(value, sort_keys=True)
    )
    return text if len(text) <= MAX_VALUE_SHOWN else f"{text[:MAX_VALUE_SHOWN]}..."


def placed(item: Json) -> str:
    return f"{item['kind']} {obj.namespace(item)}/{obj.name(item)}" if obj.namespace(item) else obj.title(item)


def reference(item: Json) -> Json:
    return {
        "apiVersion": item["apiVersion"],
        "kind": item["kind"],
        "namespace": obj.namespace(item),
        "name": obj.name(item),
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Screen:
    def __init__(self, flags: Flags, *, yes: bool = False) -> None:
        self._flags, self._yes = flags, yes
        self.wants_data = flags.output is not None
        self._widths: list[int] = []
        self.has_read_stdin = False
        # Soft wrapping keeps a command on one line, so that it can be pasted.
        colors: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
        self.console = Console(stderr=self.wants_data, highlight=False, soft_wrap=True, color_system=colors)

    def say(self, text: str = "", style: str = "", *, indent: int = 0, label: str = "") -> None:
        """With a label, only that is styled."""
        head, words = f"{label} " * bool(label), printable(aimed(text, self._flags))
        if self.console.is_terminal:
            self.console.print(Text.assemble(" " * indent, (head, style), (words, "" if label else style)))
        else:
            print(" " * indent + head + words, file=self.console.file, flush=True)

    @contextmanager
    def spinner(self) -> Iterator[Callable[[str], None]]:
        """On a terminal, a last line that says what is being waited for."""
        if not self.console.is_terminal:
            yield lambda _: None
            return
        with self.console.status("") as status:
            yield lambda text: status.update(Text(printable(text)))

    def table(self, header: list[str] | None, rows: list[list[str]]) -> None:
        """Columns that awk can split, as kubectl's. Without a header, the rows continue the last table."""
        rows = [header, *rows] if header else rows
        widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        self._widths = [max(pair) for pair in zip_longest(widths, self._widths, fillvalue=0)]
        for row in rows:
            self.say(
                "   ".join(map(str.ljust, row, self._widths, strict=True)).rstrip(), "bold" if row is header else ""
            )

    def emit(self, data: Json, *, is_one_of_many: bool = False) -> None:
        if self._flags.output == Format.JSON:
            print(json.dumps(data, indent=2), flush=True)
        elif self._flags.output:
            # Through JSON, so that shared parts are written out instead of becoming aliases.
            plain = json.loads(json.dumps(data))
            print(yaml.dump(plain, Dumper=_Dumper, sort_keys=False, explicit_start=is_one_of_many), end="", flush=True)

    def confirm(self, question: str) -> bool:
        if self._yes:
            return True
        # asyncio's own handlers would leave the question waiting.
        handlers = {each: signal.signal(each, _cancel) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        # If the loop heard of the signal too, it would cancel the clearing up that follows.
        wakeup = signal.set_wakeup_fd(-1)
        try:
            with Path("/dev/tty").open() if self.has_read_stdin else nullcontext(sys.stdin) as answers:
                print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
                answer = answers.readline()
        except OSError:
            answer = ""
        finally:
            signal.set_wakeup_fd(wakeup)
            for each, handler in handlers.items():
                signal.signal(each, handler)
        if not answer:
            raise Failure("nobody answered, so nothing more is changed. To go on without asking, add --yes")
        return answer.strip().lower() in ("y", "yes")


def _cancel(*_: object) -> None:
    raise asyncio.CancelledError


class _Dumper(yaml.CSafeDumper):
    """Quotes the strings that Kubernetes would read as something else, such as y and 1e3."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        try:
            is_plain = isinstance(scalars.plain(text), str)
        except ValueError:
            is_plain = False
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else "'")


_Dumper.add_representer(str, _Dumper.represent_text)
