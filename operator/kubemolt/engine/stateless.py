"""Deletes and creates again an object that holds no state, for the command line.

A private journal holds the old object and the new one from before the deletion until the end, so that the next run can
finish what a killed one began.
"""

import asyncio
import json
import os
import shlex
import tempfile
from collections.abc import Awaitable
from pathlib import Path

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.detect.outlook import immutable_paths, key_of
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.preflight import refusal
from kubemolt.engine.rehearsal import cause_of
from kubemolt.planning import ownership

GONE_SECONDS = 60
# A watch would need the right to list every Secret.
POLL_SECONDS = 0.02
QUOTA_PAUSES = (0.1, 0.5, 2, 5, 0)
_TOKEN = "kubernetes.io/service-account-token"


class NotRecreated(Exception):
    pass


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / names.NAME / "backups"


def _journal(cluster: Cluster, target: Json) -> Path:
    """Named by a digest, since a binding's name can be any text."""
    return _folder() / f"{target['kind'].lower()}-{obj.digest(cluster.fingerprint, key_of(target))}.unfinished"


def _write_privately(prefix: str, suffix: str, content: Json) -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=_folder(), prefix=prefix, suffix=suffix, delete=False) as file:
        json.dump(content, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    return Path(file.name)


def _stand_in(live: Json) -> Json | None:
    """A binding may be what lets the caller create it again."""
    metadata = {"name": f"{names.NAME}-{obj.digest(obj.uid(live))}", "namespace": obj.namespace(live)}
    return live | {"metadata": metadata} if "roleRef" in live else None


async def obstacles(cluster: Cluster, live: Json, wanted: Json) -> list[str]:
    """Every write is tried as a dry run."""
    causes = {
        f"it is annotated {names.IGNORE}": obj.is_ignored(live) or obj.is_ignored(wanted),
        "it has a finalizer, and might not go": obj.finalizers(live),
        "it holds a ServiceAccount's token, which would stop working": _TOKEN in (live.get("type"), wanted.get("type")),
    }
    if found := [cause for cause, applies in causes.items() if applies]:
        return found
    trials: dict[str, Awaitable[object]] = {
        "creating the new one": cluster.create(obj.as_manifest(wanted), dry_run=True),
        "deleting it": cluster.delete(live, orphan=True, dry_run=True),
        "restoring it": cluster.create(obj.as_manifest(live), dry_run=True),
    }
    if stand_in := _stand_in(live):
        trials["copying it"] = cluster.create(stand_in, dry_run=True)
    errors = await together(map(refusal, trials.values()))
    return [
        f"{what} would be refused: {cause_of(error, live)}" for what, error in zip(trials, errors, strict=True) if error
    ]


def is_unfinished(cluster: Cluster, target: Json) -> bool:
    return _journal(cluster, target).exists()


def begin(cluster: Cluster, live: Json, wanted: Json) -> Path:
    """Returns the backup. It is a manifest, which `kubectl create -f` takes."""
    backup = _write_privately(f"{live['kind'].lower()}-{obj.now():%Y%m%dT%H%M%SZ}-", ".json", obj.as_manifest(live))
    content = {"live": live, "wanted": obj.as_manifest(wanted), "backup": str(backup)}
    _write_privately("new-", "", content).replace(_journal(cluster, live))
    return backup


async def finish(cluster: Cluster, target: Json) -> None:
    journal = _journal(cluster, target)
    old, wanted, backup = (json.loads(journal.read_text())[part] for part in ("live", "wanted", "backup"))
    title, stand_in = obj.title(old), _stand_in(old)
    left = f". {obj.title(stand_in)} may still grant what it did, until that is deleted" if stand_in else ""
    try:
        failure = await _swap(cluster, old, wanted, stand_in)
    except (ApiError, TimeoutError) as error:
        cause = cause_of(error, old) if isinstance(error, ApiError) else "the garbage collector has not let it go"
        restore = f"kubectl create -f {shlex.quote(backup)}"
        raise NotRecreated(
            f"{title} may be missing, because {cause}{left}. Run this again, or restore it: {restore}"
        ) from None
    if stand_in and (denial := await refusal(_remove(cluster, stand_in))):
        raise NotRecreated(f"{title} {failure or 'is created again'}{left}, which is refused: {denial}")
    journal.unlink()
    if failure:
        raise NotRecreated(f"{title} {failure}")


async def _remove(cluster: Cluster, named: Json) -> None:
    if live := await cluster.reread(named):
        await cluster.delete(live)


async def _swap(cluster: Cluster, old: Json, wanted: Json, stand_in: Json | None) -> str | None:
    """Returns why it failed, if the object is there all the same."""
    live = await cluster.refresh(old)
    if live and not obj.is_deleting(live):
        try:
            if stand_in and await cluster.reread(stand_in) is None:
                await cluster.create(stand_in)
            # Whatever it owns stays, since that may be a claim.
            await cluster.delete(old, orphan=True, unchanged=True)
        except ApiError as error:
            if (live := await cluster.refresh(old)) and not obj.is_deleting(live):
                return f"is left as it was, because {cause_of(error, old)}"
    async with asyncio.timeout(GONE_SECONDS):
        while await cluster.refresh(old):
            await asyncio.sleep(POLL_SECONDS)
    if (refused := await _create(cluster, wanted, old)) is None:
        return None
    if refused.already_exists:
        return "was created again by somebody else, with other values"
    if still := await _create(cluster, obj.as_manifest(old), old):
        raise still
    return f"is restored, because the new one was refused: {cause_of(refused, old)}"


async def _create(cluster: Cluster, manifest: Json, old: Json) -> ApiError | None:
    """One that exists with these values comes from an earlier attempt. A quota's count lags behind a deletion."""
    for pause in QUOTA_PAUSES:
        try:
            created = await cluster.create(manifest)
        except ApiError as error:
            if error.exceeds_quota and pause:
                await asyncio.sleep(pause)
                continue
            if (
                not error.already_exists
                or not (found := await cluster.reread(manifest))
                or immutable_paths(found, manifest)
            ):
                return error
            created = found
        await refusal(disclaim(cluster, created, ownership.of(old)))
        break
    return None
