"""Asks the API server, by dry run, what it would make of some manifests."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS, SECRETS, Resource
from kubemolt.cluster.client import MERGE
from kubemolt.cluster.errors import ApiError
from kubemolt.deployers import helm, kubectl, merging
from kubemolt.detect import cautions
from kubemolt.detect.outlook import Manifest, Outlook, explained, field_changes, immutable_paths, key_of, shaped
from kubemolt.engine.admission import INVALID, REFUSED
from kubemolt.engine.approval import Blocked
from kubemolt.engine.context import Context, together
from kubemolt.engine.defaults import defaulted
from kubemolt.planning.plans import fields_of

_OTHERS_MANAGER = f"{names.NAME}-check"


def _previous(secret: Json) -> dict[str, Json]:
    return {f"{obj.namespace(each) or ''}/{obj.title(each)}": each for each in helm.templated(secret, ())}


class Rehearsal:
    def __init__(self, context: Context, namespace: str) -> None:
        """`namespace` is for manifests that name none."""
        self._cluster, self._releases, self._namespace = context.cluster, context.releases, namespace
        self._served: dict[str, asyncio.Task[list[Json]]] = {}
        self._recorded: dict[tuple[str, str], asyncio.Task[dict[str, Json] | None]] = {}
        self._defined: dict[tuple[str, ...], Json] = {}

    async def of(self, manifests: list[Manifest], *, tries_creating: bool = True) -> list[Outlook]:
        """Of two manifests for one object, the later counts."""
        for each in (each.content for each in manifests if CRDS.describes(each.content)):
            self._defined[str(obj.dig(each, "spec", "group")), str(obj.dig(each, "spec", "names", "kind"))] = each
        placed = {
            key_of(each.content): (each, resource) for each, resource in await together(map(self._place, manifests))
        }
        return await together(self._rehearse(*each, tries_creating) for each in placed.values())

    async def placed(self, manifests: list[Manifest]) -> list[Manifest]:
        """Each in its namespace, or in none if its kind has none."""
        return [each for each, _ in await together(map(self._place, manifests))]

    async def _place(self, manifest: Manifest) -> tuple[Manifest, Resource | None]:
        content = manifest.content
        group, _, version = content["apiVersion"].rpartition("/")
        root = f"/apis/{group}/{version}" if group else f"/api/{version}"
        if root not in self._served:
            self._served[root] = asyncio.create_task(self._cluster.served(root))
        entry = next((each for each in await self._served[root] if each["kind"] == content["kind"]), None)
        namespace = (obj.namespace(content) or self._namespace) if entry is None or entry["namespaced"] else None
        placed = replace(manifest, content=obj.with_metadata(content, namespace=namespace))
        return placed, Resource(group, version, content["kind"], entry["name"]) if entry else None

    async def _rehearse(self, manifest: Manifest, resource: Resource | None, tries_creating: bool) -> Outlook:
        outlook = Outlook(manifest, obj.as_manifest(manifest.content))
        wanted, is_redefined = outlook.wanted, key_of(manifest.content)[:2] in self._defined
        if resource is None:
            if not is_redefined:
                outlook.refusal = f"the cluster serves no {wanted['kind']} in {wanted['apiVersion']}"
            return outlook
        live = await self._cluster.get(resource, obj.namespace(wanted), obj.name(wanted))
        if live and not (cautions.is_hook(wanted) and kubectl.CLIENT_SIDE_APPLY not in obj.managers(live)):
            previous = await self._recorded_for(live)
            with shaped(manifest):
                outlook.live, outlook.wanted = live, merging.applied_to(live, wanted, previous)
            await self._try_updating(outlook, live, resource)
        elif tries_creating and (error := await self._try_creating(wanted, resource)):
            outlook.refusal = cause_of(error, wanted)
        if outlook.refusal and is_redefined and not outlook.is_immutable:
            outlook.warnings.append(
                f"the CRD as it is now would refuse it, and these manifests may change that: {outlook.refusal}"
            )
            outlook.refusal = ""
        return outlook

    async def _recorded_for(self, live: Json) -> Json | None:
        """The manifest that Helm 3 would compare the new one with."""
        release, namespace = helm.release_of(live), helm.namespace_of(live) or obj.namespace(live)
        if release is None or not namespace or obj.dig(merging.deployer_entry(live), "operation") == "Apply":
            return None
        if (namespace, release) not in self._recorded:
            self._recorded[namespace, release] = asyncio.create_task(self._read_release(namespace, release))
        found = await self._recorded[namespace, release] or {}
        return found.get(f"{obj.namespace(live)}/{obj.title(live)}") or found.get(f"/{obj.title(live)}")

    async def _read_release(self, namespace: str, release: str) -> dict[str, Json] | None:
        """Without it, managedFields says nearly the same."""
        try:
            history = await self._releases.history(namespace, release)
            deployed = next((each for each in history if helm.status(each) == helm.DEPLOYED), None)
            return await self._releases.unpack(deployed, _previous) if deployed else None
        except (ApiError, helm.UnreadableRelease) as error:
            if isinstance(error, ApiError) and not error.is_forbidden:
                raise
            return None

    async def _try(self, method: str, path: str, body: Json, manager: str) -> Json | ApiError:
        query = {"dryRun": "All", "fieldValidation": "Strict", "fieldManager": manager}
        try:
            return await self._cluster.request(
                method, path, query, body, {"Content-Type": MERGE} if method == "PATCH" else {}
            )
        except ApiError as error:
            # A webhook that is down would refuse the deploy too.
            is_down = error.is_transient and "calling webhook" not in str(error)
            if is_down or error.lacks_right or error.is_unauthorized:
                raise
            return error

    async def _try_creating(self, manifest: Json, resource: Resource) -> ApiError | None:
        """What it needs, such as its namespace, may come earlier in the same deploy."""
        error = await self._try("POST", resource.path(obj.namespace(manifest)), manifest, names.FIELD_MANAGER)
        is_early = isinstance(error, ApiError) and (
            error.is_missing or (error.is_forbidden and re.search("not found|was found", str(error)))
        )
        return error if isinstance(error, ApiError) and not (error.already_exists or is_early) else None

    async def _try_patching(self, live: Json, wanted: Json, resource: Resource, manager: str) -> Json | ApiError:
        changes = obj.difference(obj.as_manifest(live), obj.as_manifest(wanted))
        path = resource.path(obj.namespace(live), obj.name(live))
        return await self._try("PATCH", path, changes, manager) if changes else live

    async def _try_updating(self, outlook: Outlook, live: Json, resource: Resource) -> None:
        """Under kubemolt's own name it bypasses the webhooks, so the answer is that of Kubernetes."""
        wanted, kind = outlook.wanted, kinds.find(live)
        error = await self._try_patching(live, wanted, resource, names.FIELD_MANAGER)
        if not isinstance(error, ApiError):
            # The answer has the defaults. Only a Service's hides what was asked.
            outlook.wanted = wanted if kind is kinds.SERVICE else error
            return
        outlook.refusal = cause_of(error, wanted)
        if error.code != INVALID:
            return
        with shaped(outlook.manifest):
            new = kind.as_new(wanted) if kind else obj.as_manifest(wanted)
        try:
            invalid = await self._try_creating(new, resource)
        except ApiError as denial:
            if not denial.lacks_right:
                raise
            invalid = None
        if invalid and not invalid.exceeds_quota and not _is_only_taken(invalid):
            outlook.refusal = cause_of(invalid, wanted)
            return
        outlook.is_immutable = True
        if kind:
            with suppress(Blocked), shaped(outlook.manifest):
                given = fields_of(live, wanted)
                outlook.wanted = obj.with_spec(
                    wanted, **await defaulted(self._cluster, live, kind.selector(wanted), given)
                )
        with shaped(outlook.manifest):
            whole = kind.completed(outlook.wanted, live) if kind else outlook.wanted
            paths = immutable_paths(live, outlook.wanted) or [cause.get("field", "") for cause in error.causes]
            outlook.fields = field_changes(live, whole, filter(None, paths))

    async def operator_refusal(self, live: Json, wanted: Json) -> str | None:
        """Empty if the operator takes the update in, and None if no operator sees it."""
        answer = await self._try_patching(live, wanted, kinds.of(live).resource, _OTHERS_MANAGER)
        if isinstance(answer, ApiError):
            return str(answer) if answer.code == REFUSED else None
        return "" if names.MARKER in obj.annotations(answer) else None


def _is_only_taken(error: ApiError) -> bool:
    """A Service's address and node ports are taken, by itself."""
    return bool(error.causes) and all("already allocated" in cause.get("message", "") for cause in error.causes)


def cause_of(error: ApiError, wanted: Json) -> str:
    if wanted["kind"] == SECRETS.kind and error.code in (400, INVALID):
        # The API server quotes what it cannot read.
        named = ", ".join(cause.get("field", "") for cause in error.causes if cause.get("field") != "patch")
        return f"the API server refuses its {named or 'content'}"
    causes = [explained(cause.get("field", ""), cause.get("message", "")) for cause in error.causes]
    return "; ".join(dict.fromkeys(causes)) if causes and error.code == INVALID else str(error)
