"""Helm's record: one Secret for each revision of a release. Only manifests leave this module, never values."""

import base64
import json
import zlib

import yaml

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels

MAX_RELEASE_BYTES = 64 * 2**20
_GZIP = zlib.MAX_WBITS | 16


class UnreadableRelease(Exception):
    pass


def release_labels(live: Json) -> Labels | None:
    """The labels of the Secrets that record this object's release."""
    release = obj.annotations(live).get("meta.helm.sh/release-name")
    return {"owner": "helm", "name": release} if release else None


def newest(secrets: list[Json]) -> Json | None:
    numbered = [secret for secret in secrets if obj.labels(secret).get("version", "").isdecimal()]
    return max(numbered, key=lambda secret: int(obj.labels(secret)["version"]), default=None)


def manifest_of(live: Json, secret: Json) -> Json | None:
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        release = json.loads(zlib.decompressobj(_GZIP).decompress(packed, MAX_RELEASE_BYTES))
        # The C loader would overflow the stack on deep nesting, and this one raises.
        for document in yaml.safe_load_all(release["manifest"]):
            if (obj.dig(document, "kind"), obj.dig(document, "metadata", "name")) == (live["kind"], obj.name(live)):
                return dict(document)
    except (KeyError, TypeError, ValueError, RecursionError, zlib.error, yaml.YAMLError):
        # The cause could quote the release's values.
        raise UnreadableRelease(f"{obj.title(secret)} is not a Helm release of at most 64 MiB") from None
    return None
