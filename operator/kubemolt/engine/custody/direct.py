"""Custody of the pods, ControllerRevisions and claims that a workload owns itself.

Each carries a label for as long as it has no owner, and a policy refuses to give it one. So no sibling takes a pod,
the replacement's controller stays idle, and no claim points at a workload that is about to go.
"""

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import CLAIMS, CONTROLLER_REVISIONS, PODS, Resource
from kubemolt.cluster.client import Cluster
from kubemolt.engine import evidence, pods
from kubemolt.engine.context import together
from kubemolt.engine.custody.base import Custody, Trials
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Run
from kubemolt.planning.migration import Migration
from kubemolt.planning.readoption import Readoption, as_recorded, is_decoy, reservation_of

# A generated name keeps at least this much of its prefix.
_NAME_KEPT = 50
_UNRESERVED = {names.RESERVED: None}


async def reserved(cluster: Cluster, resource: Resource, workload: Json) -> list[Json]:
    query = selectors.as_query({names.RESERVED: reservation_of(workload)})
    return await cluster.find(resource, obj.namespace(workload), query)


async def _selected(cluster: Cluster, resource: Resource, workload: Json) -> list[Json]:
    """What it owns, and what its controller would adopt."""
    kind = kinds.of(workload)
    if resource not in (PODS, kind.children):
        return []

    def is_its(child: Json) -> bool:
        if owner := obj.controller_uid(child):
            return owner == obj.uid(workload)
        is_adoptable = resource != PODS or kind.adopts(workload, child)
        is_named = obj.name(child).startswith(obj.name(workload)[:_NAME_KEPT])
        return is_adoptable and is_named and names.RESERVED not in obj.labels(child)

    query = selectors.describe(obj.selector(workload))
    return list(filter(is_its, await cluster.find(resource, obj.namespace(workload), query)))


async def _held(cluster: Cluster, resource: Resource, workload: Json) -> list[Json]:
    lists = await together(read(cluster, resource, workload) for read in (_selected, reserved))
    return list({obj.uid(each): each for items in lists for each in items if not is_decoy(each, workload)}.values())


async def _doomed_claims(cluster: Cluster, workload: Json) -> list[Json]:
    """Those that would be deleted along with it."""
    claims = await cluster.find(CLAIMS, obj.namespace(workload), metadata_only=True)
    goes_along = obj.dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    its = kinds.of(workload).claims(workload, claims) if goes_along else []
    return [each for each in claims if each in its or obj.uid(workload) in (owner["uid"] for owner in obj.owners(each))]


async def _release(cluster: Cluster, claims: list[Json]) -> None:
    async def release(claim: Json) -> None:
        await disclaim(cluster, await cluster.patch(claim, {"metadata": {"labels": _UNRESERVED}}), [])

    await together(map(release, claims))


async def _wake(run: Run, live: Json) -> Json:
    """Returns once its controller has seen it as it is, and will pass over it again, however far it had backed off."""
    return await disclaim(run.cluster, await evidence.until_seen(run, live), [])


class Direct(Custody):
    async def survey(self, cluster: Cluster, live: Json) -> Json:
        return {"history": list(map(as_recorded, await _held(cluster, CONTROLLER_REVISIONS, live)))}

    async def pods(self, cluster: Cluster, migration: Migration) -> list[Json]:
        return await _held(cluster, PODS, migration.snapshot.target)

    def trials(self, cluster: Cluster, migration: Migration, bridges: Labels, own_pods: list[Json]) -> Trials:
        writes: Trials = {}
        reserving: dict[str, str | None] = {names.RESERVED: reservation_of(migration.source)}
        for pod in own_pods[:1]:
            labels = reserving | (migration.pod_label_changes(pod) if isinstance(migration, Readoption) else {})
            changes = {"metadata": {"labels": labels, "ownerReferences": pods.disowning(pod)}}
            writes[f"relabelling {obj.title(pod)}"] = cluster.try_patch(pod, changes)
        for claim in (each for each in migration.snapshot.owned if each["kind"] == CLAIMS.kind):
            writes[f"labelling {obj.title(claim)}"] = cluster.try_patch(claim, {"metadata": {"labels": reserving}})
        if not isinstance(migration, Readoption):
            writes |= {f"evicting {obj.title(pod)}": cluster.evict(pod, dry_run=True) for pod in own_pods[:1]}
        else:
            writes |= {f"creating {obj.title(each)}": cluster.create(each, dry_run=True) for each in migration.decoys}
            for each in migration.snapshot.history:
                writes[f"creating {obj.title(each)} again"] = cluster.create(migration.revision(each), dry_run=True)
                writes[f"deleting {obj.title(each)}"] = _try_deleting(cluster, each)
        return writes

    async def _reserve(self, run: Run, live: Json, *, detaches: bool) -> list[Json]:
        """Returns its pods."""
        cluster = run.cluster
        own, *others = await together(
            [_held(cluster, PODS, live), _held(cluster, CONTROLLER_REVISIONS, live), _doomed_claims(cluster, live)]
        )

        async def reserve(child: Json) -> None:
            is_attached = detaches and any(owner["uid"] == obj.uid(live) for owner in obj.owners(child))
            references = [{"$patch": "delete", "uid": obj.uid(live)}] if is_attached else []
            labels = pods.label_changes(child, {names.RESERVED: reservation_of(live)})
            await pods.patch_metadata(cluster, child, {"labels": labels, "ownerReferences": references})

        await together(reserve(child) for children in (own, *others) for child in children)
        return own

    async def reserve(self, run: Run, live: Json) -> None:
        await self._reserve(run, live, detaches=False)

    async def collect(self, run: Run, frozen: Json) -> Json:
        own = await self._reserve(run, frozen, detaches=True)
        current = (await self.survey(run.cluster, frozen))["history"]
        is_first = obj.uid(frozen) == obj.uid(run.snapshot.original) and run.migration.outdates_pods
        history = {obj.name(each): each for each in (*run.snapshot.history, *current)}
        return {"history": list(history.values()), "pods": list(map(obj.uid, own)) if is_first else run.snapshot.pods}

    async def unreserve(self, run: Run) -> None:
        await _release(run.cluster, await reserved(run.cluster, CLAIMS, run.snapshot.target))
        await together(map(run.cluster.delete, await self._give(run, None)))

    async def attach(self, run: Run, live: Json) -> None:
        cluster = run.cluster
        if isinstance(run.migration, Readoption):
            # Its controller must not wake up to an older count or status than the one that was restored.
            live = await _wake(run, live)
        if decoys := await self._give(run, live):
            unlabelled = await together(_unlabel(cluster, decoy) for decoy in decoys)
            await evidence.until_seen(run, unlabelled[0])
            # It has been backing off, and watches no revision. The end of the swap wakes it, unless a deployer made it.
            if names.SWAPPING not in obj.labels(live):
                await _wake(run, live)
            await together(map(cluster.delete, decoys))
        if claims := await reserved(cluster, CLAIMS, run.snapshot.target):
            # A slow pass over the deleted workload would make that a claim's owner, and so have the claim deleted.
            # Passes under one name never overlap, so none is left once the replacement has been reported on.
            await evidence.await_controller(run, await _wake(run, live), obj.is_observed)
            await _release(cluster, claims)
            await _wake(run, live)

    async def _give(self, run: Run, owner: Json | None) -> list[Json]:
        """Returns the decoys."""
        cluster, target = run.cluster, run.snapshot.target

        async def give(child: Json) -> None:
            references = [*evidence.without_probes(child), *([obj.controller_reference(owner)] if owner else [])]
            await pods.patch_metadata(cluster, child, {"labels": _UNRESERVED, "ownerReferences": references})

        own, found = await together(reserved(cluster, each, target) for each in (PODS, CONTROLLER_REVISIONS))
        decoys = [each for each in found if is_decoy(each, target)]
        # The revisions come last. Until then the controller stops at them, and does not try each pod at 20 a second.
        for children in (own, [each for each in found if each not in decoys]):
            await together(map(give, children))
        return decoys


async def _unlabel(cluster: Cluster, decoy: Json) -> Json:
    labels = dict.fromkeys(obj.without(obj.labels(decoy), names.RESERVED))
    return await cluster.patch(decoy, {"metadata": {"labels": labels}})


async def _try_deleting(cluster: Cluster, recorded: Json) -> None:
    if live := await cluster.reread(recorded):
        await cluster.delete(live, dry_run=True)
