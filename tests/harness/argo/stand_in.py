"""A small controller for Rollouts. test_argo_behaviour.py holds it and the real one to the same behaviour."""

import asyncio
import json
import math
import sys
from contextlib import suppress
from datetime import datetime, timedelta

from kubemolt.api import argo, selectors
from kubemolt.api import objects as obj
from kubemolt.api.resources import DEPLOYMENTS, REPLICA_SETS, ROLLOUTS, SERVICES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError

MANAGER = {"fieldManager": "rollouts-controller"}
MERGE = {"Content-Type": "application/merge-patch+json"}
SERVICE_FIELDS = ("stableService", "canaryService", "activeService", "previewService")


def hash_of(replica_set):
    return obj.labels(replica_set)[argo.HASH]


def count(replica_set, field):
    return obj.dig(replica_set, "status", field, default=0)


def strategy_of(rollout):
    return next(iter(rollout["spec"]["strategy"].values()))


class Client:
    def __init__(self, cluster):
        self.cluster = cluster

    async def patch(self, resource, live, changes, subresource=""):
        if obj.patched(live, changes) == live:
            return live
        body = obj.merged(changes, {"metadata": {"resourceVersion": obj.version(live)}})
        path = resource.path(obj.namespace(live), obj.name(live), subresource)
        return await self.cluster.request("PATCH", path, MANAGER, body, MERGE)

    async def create(self, manifest, **query):
        return await self.cluster.request("POST", REPLICA_SETS.path(obj.namespace(manifest)), MANAGER | query, manifest)


class Pass(Client):
    """One reconciliation of one Rollout."""

    async def run(self, rollout):
        self.rollout, self.namespace = rollout, obj.namespace(rollout)
        self.status, self.strategy = dict(rollout.get("status") or {}), strategy_of(rollout)
        self.replicas = rollout["spec"].get("replicas", 1)
        reference = obj.dig(rollout, "spec", "workloadRef", "name")
        lender = reference and await self.cluster.get(DEPLOYMENTS, self.namespace, reference)
        self.selector = obj.selector(rollout) or obj.selector(lender or {})
        self.template = obj.template((lender or {}) if reference else rollout)
        self.children = await self.claim()
        self.services = {
            field: await self.cluster.get(SERVICES, self.namespace, self.strategy[field])
            for field in SERVICE_FIELDS
            if field in self.strategy
        }
        if self.is_valid():
            await self.advance()
        else:
            self.status["phase"] = "Degraded"
        self.status["observedGeneration"] = str(rollout["metadata"]["generation"])
        await self.patch(ROLLOUTS, rollout, {"status": self.status}, "status")

    async def claim(self):
        owned = []
        for each in await self.cluster.find(REPLICA_SETS, self.namespace):
            is_selected = bool(self.selector) and selectors.matches(self.selector, obj.labels(each))
            if obj.controller_uid(each) == obj.uid(self.rollout) or (is_selected and not obj.controller_uid(each)):
                owners = [obj.controller_reference(self.rollout)] if is_selected else None
                claimed = await self.patch(REPLICA_SETS, each, {"metadata": {"ownerReferences": owners}})
                owned += [claimed] * is_selected
        return owned

    def is_valid(self):
        labels = obj.labels(self.template)
        are_served = all(s and selectors.contains(selectors.of_service(s), labels) for s in self.services.values())
        return self.template and selectors.matches(self.selector, labels) and are_served

    async def current(self):
        """By its hash, or else by its template with the API server's defaults."""
        value = obj.digest(self.template)
        if found := [each for each in self.children if hash_of(each) == value]:
            return found[0]
        labels = obj.labels(self.template) | {argo.HASH: value}
        revision = max((int(obj.annotations(each)[argo.REVISION]) for each in self.children), default=0) + 1
        metadata = {"namespace": self.namespace, "labels": labels, "annotations": {argo.REVISION: str(revision)}}
        metadata["ownerReferences"] = [obj.controller_reference(self.rollout)]
        spec = {"replicas": 0, "template": obj.with_metadata(self.template, labels=labels)}
        spec["selector"] = obj.merged(self.selector, {"matchLabels": {argo.HASH: value}})
        manifest = REPLICA_SETS.type_meta | {"metadata": metadata, "spec": spec}
        wanted = await self.create(obj.with_metadata(manifest, generateName="probe-"), dryRun="All")

        def declared(each):
            marked = json.loads(obj.annotations(each).get(argo.EPHEMERAL_METADATA, '{"labels": {}}'))["labels"]
            return obj.with_metadata(obj.template(each), labels=obj.without(obj.pod_labels(each), argo.HASH, *marked))

        if found := [each for each in self.children if declared(each) == declared(wanted)]:
            return found[0]
        self.children.append(await self.create(obj.with_metadata(manifest, name=f"{obj.name(self.rollout)}-{value}")))
        return self.children[-1]

    async def advance(self):
        status, steps, new = self.status, self.strategy.get("steps", []), await self.current()
        if status.get("currentPodHash") != hash_of(new):
            is_back = status.get("stableRS") == hash_of(new)
            status |= {"currentPodHash": hash_of(new), "currentStepIndex": len(steps) * is_back, "abort": None}
            status |= {"pauseConditions": None, "controllerPause": None}
        if status.get("stableRS") not in map(hash_of, self.children):
            status |= {"stableRS": hash_of(new), "currentStepIndex": len(steps)}
        is_blue_green = "activeService" in self.strategy
        if status["stableRS"] == hash_of(new):
            wanted = {hash_of(new): self.replicas}
        elif status.get("abort"):
            wanted = {status["stableRS"]: self.replicas}
        else:
            wanted = self.blue_green(new) if is_blue_green else self.canary(new, steps)
        for field, service in self.services.items():
            value = status["stableRS" if field in ("stableService", "activeService") else "currentPodHash"]
            if any(hash_of(each) == value and count(each, "availableReplicas") for each in self.children):
                managed = {"annotations": {argo.MANAGED_BY: obj.name(self.rollout)}}
                await self.patch(SERVICES, service, {"metadata": managed, "spec": {"selector": {argo.HASH: value}}})
        await self.scale(wanted, is_blue_green)
        total, available = (sum(count(c, field) for c in self.children) for field in ("replicas", "availableReplicas"))
        status |= {"replicas": total, "availableReplicas": available, "updatedReplicas": count(new, "replicas")}
        is_whole = count(new, "availableReplicas") == self.replicas and (is_blue_green or total == self.replicas)
        is_healthy = is_whole and status["stableRS"] == hash_of(new)
        waiting = "Degraded" if status.get("abort") else "Paused" if status.get("pauseConditions") else "Progressing"
        status["phase"] = "Healthy" if is_healthy else waiting

    def has_waited(self):
        """Promoting is clearing the pause's condition."""
        status = self.status
        if status.get("controllerPause") and not status.get("pauseConditions"):
            status["controllerPause"] = None
            return True
        if not status.get("controllerPause"):
            status |= {"controllerPause": True, "pauseConditions": [{"startTime": obj.now().isoformat()}]}
        return False

    def canary(self, new, steps):
        index = self.status["currentStepIndex"]
        weights = [step["setWeight"] for step in steps[: index + 1] if "setWeight" in step]
        share = math.ceil(self.replicas * (weights[-1] if index < len(steps) else 100) / 100)
        if count(new, "availableReplicas") >= share:
            if index == len(steps):
                self.status["stableRS"] = hash_of(new)
            elif "pause" not in steps[index] or self.has_waited():
                self.status["currentStepIndex"] += 1
        return {self.status["stableRS"]: self.replicas - share} | {hash_of(new): share}

    def blue_green(self, new):
        wanted = {self.status["stableRS"]: self.replicas, hash_of(new): self.replicas}
        is_up = count(new, "availableReplicas") == self.replicas
        if is_up and (self.strategy.get("autoPromotionEnabled", True) or self.has_waited()):
            self.status["stableRS"] = hash_of(new)
        return wanted

    async def scale(self, wanted, is_blue_green):
        is_up = all(count(each, "availableReplicas") >= wanted.get(hash_of(each), 0) for each in self.children)
        for each in self.children:
            replicas, changes = wanted.get(hash_of(each), 0), {}
            if replicas < obj.replicas(each) and not is_up:
                continue
            if is_blue_green and hash_of(each) not in wanted and obj.replicas(each):
                delay = timedelta(seconds=self.strategy["scaleDownDelaySeconds"])
                deadline = obj.annotations(each).get(argo.SCALE_DOWN_DEADLINE) or (obj.now() + delay).isoformat()
                changes = {"metadata": {"annotations": {argo.SCALE_DOWN_DEADLINE: deadline}}}
                replicas = obj.replicas(each) * (datetime.fromisoformat(deadline) > obj.now())
            if (marks := self.strategy.get("stableMetadata")) and hash_of(each) == self.status["stableRS"]:
                marked = {"metadata": {"annotations": {argo.EPHEMERAL_METADATA: json.dumps(marks)}}}
                changes = obj.merged(changes, marked | {"spec": {"template": {"metadata": marks}}})
            await self.patch(REPLICA_SETS, each, obj.merged(changes, {"spec": {"replicas": replicas}}))


async def let_go(cluster, service):
    """A Service whose Rollout is gone loses its hash."""
    if not await cluster.get(ROLLOUTS, obj.namespace(service), obj.annotations(service)[argo.MANAGED_BY]):
        changes = {"metadata": {"annotations": {argo.MANAGED_BY: None}}, "spec": {"selector": {argo.HASH: None}}}
        await Client(cluster).patch(SERVICES, service, changes)


async def attend(cluster, namespace, news):
    while True:
        news.clear()
        rollouts, is_due = [], False
        try:
            rollouts = await cluster.find(ROLLOUTS, namespace, f"!{argo.INSTANCE}")
            for service in await cluster.find(SERVICES, namespace):
                if argo.MANAGED_BY in obj.annotations(service):
                    await let_go(cluster, service)
            for rollout in rollouts:
                if not obj.is_deleting(rollout):
                    await Pass(cluster).run(rollout)
        except ApiError as error:
            print(namespace, error, file=sys.stderr)
            is_due = True
        is_due |= any(count(each, "replicas") > obj.replicas(each) for each in rollouts)
        with suppress(TimeoutError):
            await asyncio.wait_for(news.wait(), 0.5 if is_due else None)
        await asyncio.sleep(0.05)


async def main():
    news = {}

    def notice(resource, namespace):
        if namespace and resource is ROLLOUTS and namespace not in news:
            news[namespace] = asyncio.Event()
            group.create_task(attend(cluster, namespace, news[namespace]))
        if namespace in news:
            news[namespace].set()

    async def follow(resource):
        while True:
            with suppress(ApiError):
                listing = await cluster.listing(resource, "", metadata_only=True)
                for each in listing.items:
                    notice(resource, obj.namespace(each))
                async for event in cluster.watch(resource, "", listing.version, metadata_only=True):
                    notice(resource, obj.namespace(event["object"]))
            await asyncio.sleep(0.2)

    async with Cluster.connect() as cluster, asyncio.TaskGroup() as group:
        for resource in (ROLLOUTS, REPLICA_SETS, SERVICES, DEPLOYMENTS):
            group.create_task(follow(resource))


if __name__ == "__main__":
    asyncio.run(main())
