"""Helm's record: one Secret for each revision of a release. Only manifests leave this module, never values."""

import base64
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS
from kubemolt.deployers.manifests import Reader, Unreadable

MAX_RELEASE_BYTES = 64 * 2**20
MAX_STRUCTURE_BYTES = 2 * 2**20
RECORDS = {"owner": "helm"}
MANAGED = {"app.kubernetes.io/managed-by": "Helm"}
RESOURCE_POLICY = "helm.sh/resource-policy"
KEEP = "keep"
DEPLOYED, FAILED = "deployed", "failed"

_GZIP = zlib.MAX_WBITS | 16
_KINDS = ("Deployment", "Rollout", "StatefulSet", "DaemonSet", "Job", "Service", CRDS.kind)
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_NOT_APPLIED = re.compile(r"hooks failed|cannot patch|failed to (create|replace)|apply failed|calling webhook")
_TIMED_OUT = re.compile(r"context deadline|timed out waiting")


class UnreadableRelease(Exception):
    pass


def release_of(live: Json) -> str | None:
    """The name of the release that this object belongs to."""
    release = obj.annotations(live).get("meta.helm.sh/release-name", "")
    return release if _NAME.fullmatch(release) and len(release) <= 63 else None


def namespace_of(live: Json) -> str | None:
    """The namespace of that release."""
    return obj.annotations(live).get("meta.helm.sh/release-namespace")


def local_release_of(live: Json) -> str | None:
    """A release of another namespace may have a namesake in this one."""
    return release_of(live) if namespace_of(live) in (None, obj.namespace(live)) else None


def number(secret: Json) -> int:
    return int(obj.labels(secret)["version"])


def status(secret: Json) -> str:
    return obj.labels(secret).get("status", "")


def is_over(secret: Json) -> bool:
    """Whether Helm has stopped working on this revision, and has not uninstalled it."""
    return status(secret) in (DEPLOYED, FAILED)


def histories(secrets: list[Json]) -> dict[str, list[Json]]:
    """Each release's revisions, newest first. Their metadata is enough."""
    found = defaultdict(list)
    for secret in secrets:
        if obj.labels(secret).get("version", "").isdecimal() and _NAME.fullmatch(obj.labels(secret).get("name", "")):
            found[obj.labels(secret)["name"]].append(secret)
    return {name: sorted(revisions, key=number, reverse=True) for name, revisions in found.items()}


def previous(history: list[Json]) -> Json | None:
    """The revision that ran before the newest one."""
    return next((each for each in history[1:] if status(each) in (DEPLOYED, "superseded")), None)


@dataclass(frozen=True)
class Revision:
    secret: Json
    """Its identity and labels."""
    objects: list[Json]
    """The workloads and Services in the release's namespace, and the names of the CRDs among its templates."""
    timed_out: bool
    """It failed while waiting for what it had applied."""
    has_later_hooks: bool
    ships_crds: bool

    @property
    def release(self) -> str:
        return obj.labels(self.secret)["name"]

    @property
    def status(self) -> str:
        return status(self.secret)

    def __str__(self) -> str:
        return f"revision {number(self.secret)} of Helm release {self.release}"

    def manifest_of(self, live: Json) -> Json | None:
        is_its = release_of(live) == self.release and namespace_of(live) in (None, obj.namespace(self.secret))
        same = (each for each in self.objects if (each["kind"], obj.name(each)) == (live["kind"], obj.name(live)))
        return next(same, None) if is_its else None


def _require_few_values(text: bytes) -> None:
    """A string takes about its length in memory, but `{}` takes thirty times that."""
    structure = position = 0
    for string in _STRING.finditer(text):
        structure, position = structure + string.start() - position + 1, string.end()
        if structure > MAX_STRUCTURE_BYTES:
            break
    if structure + len(text) - position > MAX_STRUCTURE_BYTES:
        raise Unreadable(f"it has more than {MAX_STRUCTURE_BYTES >> 20} MiB of JSON outside its strings")


@contextmanager
def _opened(secret: Json) -> Iterator[Json]:
    try:
        unpacker = zlib.decompressobj(_GZIP)
        text = unpacker.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])), MAX_RELEASE_BYTES)
        if unpacker.unconsumed_tail:
            raise Unreadable(f"it unpacks to more than {MAX_RELEASE_BYTES >> 20} MiB")
        _require_few_values(text)
        yield json.loads(text)
    except Unreadable as cause:
        raise UnreadableRelease(f"{obj.title(secret)} is skipped, because {cause}") from None
    except KeyError, TypeError, ValueError, AttributeError, RecursionError, zlib.error:
        # The cause could quote the release's values.
        raise UnreadableRelease(f"{obj.title(secret)} is skipped, because it is not a valid Helm release") from None


def read(secret: Json) -> Revision:
    with _opened(secret) as release:
        found, hooks = Reader().objects(release.get("manifest") or "", _KINDS), release.get("hooks") or []
        description = obj.dig(release, "info", "description", default="")
        return Revision(
            secret=obj.with_metadata(obj.identity(secret), labels=obj.labels(secret)),
            objects=[
                {"kind": CRDS.kind, "metadata": {"name": obj.name(each)}} if each["kind"] == CRDS.kind else each
                for each in found
                if each["kind"] == CRDS.kind or each["metadata"].get("namespace") in (None, "", obj.namespace(secret))
            ],
            # A wait leaves no field to compare, only its message.
            timed_out=bool(_TIMED_OUT.search(description)) and not _NOT_APPLIED.search(description),
            has_later_hooks=any({"post-install", "post-upgrade"} & set(hook["events"] or []) for hook in hooks),
            ships_crds=any(True for _ in _crd_sources(release)),
        )


def templated(secret: Json, kinds: Collection[str]) -> list[Json]:
    """Whole manifests, which may hold values: compare them and let them go."""
    with _opened(secret) as release:
        return list(Reader().objects(release.get("manifest") or "", kinds))


def _crd_sources(release: Json) -> Iterator[str]:
    for file in obj.dig(release, "chart", "files", default=[]):
        if file["name"].startswith("crds/") and file["name"].lower().endswith((".yaml", ".yml", ".json")):
            yield base64.b64decode(file["data"] or "").decode("utf-8-sig", "replace")
    for hook in release.get("hooks") or []:
        if hook.get("kind") == CRDS.kind:
            yield hook["manifest"]


def shipped_crds(secret: Json) -> list[Json]:
    """Those in the chart's crds/ folder and hooks, which Helm never upgrades. It does not record a subchart's files."""
    with _opened(secret) as release:
        reader = Reader()
        found = [each for text in _crd_sources(release) for each in reader.objects(text, [CRDS.kind])]
        return [each for each in found if _NAME.fullmatch(obj.name(each))]
