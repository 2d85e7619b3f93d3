"""Reads the manifests that -f names."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from kubemolt.api import objects as obj
from kubemolt.cli.failure import Failure
from kubemolt.deployers.manifests import MAX_TEXT_BYTES, Reader, Unreadable
from kubemolt.detect.outlook import Manifest

STDIN = "-"
SUFFIXES = (".json", ".yaml", ".yml")
_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*")
_PATH_SEGMENT = re.compile(r"(?!\.\.?$)[^/%]*")


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"cannot read {path or 'stdin'}: {error.strerror}") from None


def _files_in(folder: Path, *, recursive: bool) -> Iterator[Path]:
    """Path.glob and Path.is_file would pass in silence over what the caller may not read."""
    with _reading(folder), os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        with _reading(path := Path(entry)):
            if recursive and entry.is_dir(follow_symlinks=False):
                yield from _files_in(path, recursive=True)
            elif path.suffix in SUFFIXES and entry.is_file():
                yield path


def _paths(named: str, *, recursive: bool) -> list[Path]:
    path = Path(named)
    if not path.is_dir():
        return [path]
    found = sorted(_files_in(path, recursive=recursive))
    if not found:
        raise Failure(
            f"{named} has no {', '.join(SUFFIXES)} file{'' if recursive else '. For the folders within it, add -R'}"
        )
    return found


def _texts(named: list[str], *, recursive: bool) -> Iterator[tuple[str, str]]:
    left = MAX_TEXT_BYTES
    for path in (path for each in named for path in ([None] if each == STDIN else _paths(each, recursive=recursive))):
        with _reading(path), path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            data = file.read(left + 1)
        if (left := left - len(data)) < 0:
            raise Failure(f"{path or 'stdin'}: the manifests pass {MAX_TEXT_BYTES >> 20} MiB")
        yield str(path or "stdin"), data.decode(json.detect_encoding(data), "replace")


def _fault(content: Any) -> str | None:
    """These parts go into URLs."""
    if not isinstance(content, dict):
        return "this is not a Kubernetes object"
    if content.get("kind") == "Kustomization" and "metadata" not in content:
        return "this is Kustomize's own file. Pipe in the output of: kustomize build"
    for path in (("apiVersion",), ("kind",), ("metadata", "name")):
        if not (isinstance(value := obj.dig(content, *path), str) and value):
            return f"{'.'.join(path)} is missing, or is not a string"
    if not _API_VERSION.fullmatch(content["apiVersion"]):
        return "apiVersion is not a group and a version, such as apps/v1"
    for part in ("name", "namespace"):
        if not (
            isinstance(value := obj.dig(content, "metadata", part, default=""), str) and _PATH_SEGMENT.fullmatch(value)
        ):
            return f"metadata.{part} is not a valid name"
    for part in ("labels", "annotations"):
        marks = obj.dig(content, "metadata", part, default={})
        if not isinstance(marks, dict):
            return f"metadata.{part} is not a map"
        if key := next((key for key, value in marks.items() if not isinstance(value, str | None)), None):
            return f"metadata.{part}.{key} is not a string. Put it in quotes"
    return None


def read(named: list[str], *, recursive: bool) -> list[Manifest]:
    reader, found = Reader(), []
    for name, text in _texts(named, recursive=recursive):
        try:
            documents = list(reader.documents(text))
        except Unreadable as error:
            raise Failure(f"{name}:{error.line or 1}: {error}") from None
        for each in documents:
            # It is created anew each time, so no update of it is ever refused.
            if obj.dig(each.content, "metadata", "generateName") and not obj.dig(each.content, "metadata", "name"):
                continue
            if fault := _fault(each.content):
                raise Failure(f"{name}:{each.line}: {fault}")
            marks = {
                part: {key: value or "" for key, value in get(each.content).items()}
                for part, get in (("labels", obj.labels), ("annotations", obj.annotations))
            }
            found.append(Manifest(obj.with_metadata(each.content, **marks), f"{name}:{each.line}", each.template))
    if not found:
        # An empty pipe is most often a command before it that has failed.
        raise Failure(f"there is no object in {', '.join('stdin' if each == STDIN else each for each in named)}")
    return found
