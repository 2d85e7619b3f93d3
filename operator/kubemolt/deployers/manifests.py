"""Reads manifests that anybody may have written, as kubectl reads them and within fixed limits."""

import itertools
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.deployers import scalars

MAX_DEPTH = 200
MAX_DOCUMENTS = 100_000
# Counted with aliases expanded.
MAX_NODES = 2_000_000
MAX_NODES_IN_ONE = 300_000
MAX_TEXT_BYTES = 64 * 2**20

_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_TEMPLATE = re.compile(r"\s*# Source: (\S+)")
_JSON_START = re.compile(r'\s*\{\s*"')
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_VISIBLE = re.compile(r"\S")
_MERGE = sentinel("_MERGE")
_NO_KEY = sentinel("_NO_KEY")
_TOO_DEEP = f"a manifest is nested more than {MAX_DEPTH} deep"
_TOO_LARGE = (
    f"the manifests pass {MAX_NODES_IN_ONE:,} values in one with aliases, "
    f"or {MAX_NODES:,} values or {MAX_TEXT_BYTES >> 20} MiB in all"
)


class Unreadable(Exception):
    """Its message never quotes the text, which may hold secrets."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Document:
    content: Any
    line: int
    template: str = ""
    """The chart's file that Helm says it came from."""


@dataclass
class _Open:
    """A list or map that is being filled, and the counts before it began."""

    value: Any
    anchor: str | None
    nodes: int
    size: int
    key: Any = _NO_KEY

    def add(self, value: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is _NO_KEY:
            self.key = value if value is _MERGE else scalars.as_key(value)
        else:
            if self.key is not _MERGE:
                self.value[self.key] = value
            else:
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise ValueError("<< is given something other than a map")
                    self.value.update(merged)
            self.key = _NO_KEY


def _items(content: Any) -> Iterator[Any]:
    is_list = isinstance(content, dict) and "items" in content and str(content.get("kind")).endswith("List")
    if not is_list or not isinstance(content["items"], list | None):
        yield content
        return
    # The items of a DeploymentList, as the API server sends it, do not say what they are.
    implied = {"apiVersion": content.get("apiVersion"), "kind": content["kind"].removesuffix("List")}
    for item in content["items"] or []:
        yield from _items(implied | item if implied["kind"] and isinstance(item, dict) else item)


class Reader:
    """The limits hold for all that one reader is given."""

    def __init__(self) -> None:
        self._nodes = 0
        self._bytes = 0

    def objects(self, text: str, kinds: Collection[str]) -> Iterator[Json]:
        """The named objects of these kinds, or of all. Documents that cannot hold one are not parsed."""
        mention = re.compile(rf"""kind["']?\s*:\s*["']?({"|".join(kinds)})\b""")
        for item in (document.content for document in self.documents(text, mention)):
            if (
                isinstance(kind := obj.dig(item, "kind"), str)
                and kind in (kinds or [kind])
                and isinstance(obj.dig(item, "metadata", "name"), str)
            ):
                yield item

    def documents(self, text: str, mention: re.Pattern[str] = _VISIBLE) -> Iterator[Document]:
        """Each that is not empty, and each item of a List."""
        line, parts = 1, _SEPARATOR.split(text, MAX_DOCUMENTS)
        if len(parts) > MAX_DOCUMENTS:
            raise Unreadable(f"there are more than {MAX_DOCUMENTS:,} documents")
        for part in parts:
            template = match[1] if (match := _TEMPLATE.match(part)) else ""
            for content, offset in self._load(part, line) if mention.search(part) else ():
                yield from (Document(item, line + offset, template) for item in _items(content) if item is not None)
            line += part.count("\n")

    def _load(self, text: str, line: int) -> list[tuple[Any, int]]:
        try:
            return self._load_json(text, line) if _JSON_START.match(text) else self._load_yaml(text, line)
        except json.JSONDecodeError as error:
            # It may be YAML in flow style.
            with suppress(Unreadable):
                return self._load_yaml(text, line)
            raise Unreadable(f"a manifest is not valid JSON: {error.msg.lower()}", line + error.lineno - 1) from None

        except ValueError:
            raise Unreadable("a manifest is not valid JSON: a number is too long", line) from None

    def _load_json(self, text: str, line: int) -> list[tuple[Any, int]]:
        """Objects may follow one another, as jq prints them."""
        structure = _JSON_STRING.sub("", text)
        self._nodes += sum(map(structure.count, ",:[{"))
        if self._nodes > MAX_NODES:
            raise Unreadable(_TOO_LARGE, line)
        steps = (1 if bracket[0] in "[{" else -1 for bracket in re.finditer(r"[][{}]", structure))
        if any(depth > MAX_DEPTH for depth in itertools.accumulate(steps)):
            raise Unreadable(_TOO_DEEP, line)
        found, decoder, start, end, offset = [], json.JSONDecoder(), 0, 0, 0
        while visible := _VISIBLE.search(text, end):
            offset, start = offset + text.count("\n", start, visible.start()), visible.start()
            content, end = decoder.raw_decode(text, start)
            found.append((content, offset))
        return found

    def _load_yaml(self, text: str, line: int) -> list[tuple[Any, int]]:
        """Built from the parser's events. PyYAML's own loader overflows the C stack on deep nesting."""
        anchors: dict[str | None, tuple[Any, int, int]] = {}
        opened, limit, first = [_Open([], None, 0, 0)], MAX_NODES, None
        one, event = self._nodes + MAX_NODES_IN_ONE, None
        try:
            for event in yaml.parse(text, yaml.CSafeLoader):
                nodes, size = 1, 0
                if isinstance(event, yaml.ScalarEvent):
                    value, size = _scalar(event, opened[-1]), len(event.value)
                    anchors[event.anchor] = event.value if value is _MERGE else value, 1, size
                    opened[-1].add(value)
                elif isinstance(event, yaml.CollectionStartEvent):
                    first = event.start_mark.line if first is None and event.start_mark else first
                    anchors[event.anchor] = None, MAX_NODES, 0  # Until it ends, an alias of it has no end either.
                    empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
                    opened.append(_Open(empty, event.anchor, self._nodes, self._bytes))
                    if len(opened) > MAX_DEPTH:
                        raise Unreadable(_TOO_DEEP)
                elif isinstance(event, yaml.CollectionEndEvent):
                    ended, nodes = opened.pop(), 0
                    anchors[ended.anchor] = ended.value, self._nodes - ended.nodes, self._bytes - ended.size
                    opened[-1].add(ended.value)
                elif isinstance(event, yaml.AliasEvent):
                    if event.anchor not in anchors:
                        raise ValueError("an alias names no anchor")
                    (value, nodes, size), limit = anchors[event.anchor], min(one, MAX_NODES)
                    if len(opened) + _depth(value, nodes) > MAX_DEPTH:
                        raise Unreadable(_TOO_DEEP)
                    opened[-1].add(value)
                self._nodes += nodes
                self._bytes += size
                if self._nodes > limit or self._bytes > MAX_TEXT_BYTES:
                    raise Unreadable(_TOO_LARGE)
        except yaml.MarkedYAMLError as error:
            cause, at = error.problem, error.problem_mark.line if error.problem_mark else 0
        except yaml.reader.ReaderError as error:
            cause, at = error.reason, text.encode()[: error.position].count(b"\n")
        except (ValueError, Unreadable) as error:
            cause, at = str(error), event.start_mark.line if event and event.start_mark else 0
            if isinstance(error, Unreadable):
                raise Unreadable(cause, line + at) from None
        else:
            return [(content, first or 0) for content in opened[0].value]
        raise Unreadable(f"a manifest is not valid YAML: {cause}", line + at)


def _scalar(event: yaml.ScalarEvent, within: _Open) -> Any:
    if event.tag:
        return scalars.tagged(event.tag, event.value)
    if event.style:
        return event.value
    is_merge = event.value == "<<" and isinstance(within.value, dict) and within.key is _NO_KEY
    return _MERGE if is_merge else scalars.plain(event.value)


def _depth(value: Any, nodes: int) -> int:
    """How deep an alias reaches. One that is too large is refused for that."""
    depth, level = 0, [value] if nodes <= MAX_NODES_IN_ONE else []
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth, level = (
            depth + 1,
            [item for each in level for item in (each.values() if isinstance(each, dict) else each)],
        )
    return depth
