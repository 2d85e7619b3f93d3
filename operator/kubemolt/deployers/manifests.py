"""Reads YAML manifests that anybody may have written, within fixed limits."""

import json
import re
from collections.abc import Collection, Iterator

import yaml

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json

MAX_DEPTH = 200
MAX_DOCUMENTS = 100_000
# Counted with aliases expanded.
MAX_NODES = 2_000_000
MAX_NODES_IN_ONE = 300_000
MAX_TEXT_BYTES = 64 * 2**20

_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)


class Unreadable(Exception):
    pass


class _Loader(yaml.CSafeLoader):
    pass


# To Kubernetes, a date and `=` are strings.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)  # type: ignore[type-var]


class Reader:
    """The limits hold for all that one reader is given."""

    def __init__(self) -> None:
        self._nodes = 0
        self._bytes = 0

    def objects(self, text: str, kinds: Collection[str]) -> Iterator[Json]:
        """The named objects of these kinds. Documents that cannot hold one are not parsed."""
        mention = re.compile(rf"""kind["']?\s*:\s*["']?({"|".join(kinds)})\b""")
        for document in filter(mention.search, _SEPARATOR.split(text, MAX_DOCUMENTS)):
            loaded = self._load(document)
            for item in obj.dig(loaded, "items", default=[loaded]):
                if obj.dig(item, "kind") in list(kinds) and isinstance(obj.dig(item, "metadata", "name"), str):
                    yield item

    def _load(self, document: str) -> object:
        try:
            self._measure(document)
            # Through JSON, as Kubernetes reads it: keys become strings.
            return json.loads(json.dumps(yaml.load(document, _Loader)))
        except (yaml.YAMLError, TypeError, ValueError, LookupError, ArithmeticError, AttributeError, RecursionError):
            # The cause would quote the text.
            raise Unreadable("a manifest is not valid YAML") from None

    def _measure(self, document: str) -> None:
        """The loader would overflow the C stack on deep nesting, and its aliases can stand for any size."""
        anchors: dict[str | None, tuple[int, int]] = {}
        opened: list[tuple[str | None, int, int]] = []
        limit = min(MAX_NODES, self._nodes + MAX_NODES_IN_ONE)
        for event in yaml.parse(document, _Loader):
            nodes, size = 1, 0
            if isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = nodes, size = 1, len(event.value)
            elif isinstance(event, yaml.AliasEvent):
                nodes, size = anchors.get(event.anchor, (MAX_NODES, 0))
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, self._nodes, self._bytes))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, nodes_before, bytes_before = opened.pop()
                anchors[anchor] = self._nodes - nodes_before, self._bytes - bytes_before
            self._nodes += nodes
            self._bytes += size
            if len(opened) > MAX_DEPTH:
                raise Unreadable(f"a manifest is nested more than {MAX_DEPTH} deep")
            if self._nodes > limit or self._bytes > MAX_TEXT_BYTES:
                raise Unreadable(
                    f"its manifests pass {MAX_NODES_IN_ONE:,} values in one, "
                    f"or {MAX_NODES:,} values or {MAX_TEXT_BYTES >> 20} MiB in all"
                )
