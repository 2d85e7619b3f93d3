"""Stands in for the kubelets: starts the pods that the real scheduler places, and finishes their deletions."""

import asyncio
import ipaddress
import itertools
import sys
from collections.abc import Coroutine
from contextlib import suppress

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import NODES, PODS
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError

NODE_COUNT = 5
START_SECONDS = "sandbox.kubemolt.dev/start-seconds"
STOP_SECONDS = "sandbox.kubemolt.dev/stop-seconds"
RUN_SECONDS = "sandbox.kubemolt.dev/run-seconds"
BROKEN_TAG = ":broken"


def _node(index: int) -> Json:
    name = f"node-{index}"
    capacity = {"cpu": "1000", "memory": "4Ti", "pods": "2000"}
    status = {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    return NODES.type_meta | {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}, "status": status}


def _running(pod: Json, address: str) -> Json:
    ready = not any(container["image"].endswith(BROKEN_TAG) for container in pod["spec"]["containers"])
    time = obj.now().strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    state = {"imageID": "", "ready": ready, "restartCount": 0, "state": {"running": {"startedAt": time}}}
    return {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": time,
        "conditions": [{"type": t, "status": str(met), "lastTransitionTime": time} for t, met in conditions.items()],
        "containerStatuses": [{"name": c["name"], "image": c["image"]} | state for c in pod["spec"]["containers"]],
    }


class Kubelet:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._addresses = map(str, itertools.cycle(ipaddress.ip_network("10.128.0.0/14").hosts()))
        self._working: dict[tuple[str, bool], asyncio.Task[None]] = {}

    async def run(self) -> None:
        for index in range(NODE_COUNT):
            await self._cluster.create(_node(index))
        while True:
            with suppress(ApiError):
                listing = await self._cluster.listing(PODS, "")
                for pod in listing.items:
                    self._notice(pod)
                async for event in self._cluster.watch(PODS, "", listing.version):
                    if event["type"] in ("ADDED", "MODIFIED"):
                        self._notice(event["object"])
            await asyncio.sleep(0.2)

    def _notice(self, pod: Json) -> None:
        key = (obj.uid(pod), obj.is_deleting(pod))
        if key in self._working or not pod["spec"].get("nodeName"):
            return
        work: Coroutine[None, None, None]
        if obj.is_deleting(pod):
            work = self._stop(pod)
        elif pod["status"]["phase"] == "Pending":
            work = self._start(pod)
        else:
            return
        self._working[key] = asyncio.create_task(work)
        self._working[key].add_done_callback(lambda _: self._working.pop(key))

    async def _start(self, pod: Json) -> None:
        await asyncio.sleep(float(obj.annotations(pod).get(START_SECONDS, 0)))
        with suppress(ApiError):
            await self._cluster.patch(pod, {"status": _running(pod, next(self._addresses))}, subresource="status")
            if seconds := obj.annotations(pod).get(RUN_SECONDS):
                await asyncio.sleep(float(seconds))
                await self._cluster.patch(pod, {"status": {"phase": "Succeeded"}}, subresource="status")

    async def _stop(self, pod: Json) -> None:
        await asyncio.sleep(float(obj.annotations(pod).get(STOP_SECONDS, 0)))
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": obj.uid(pod)}}
        with suppress(ApiError):
            await self._cluster.request("DELETE", PODS.path(obj.namespace(pod), obj.name(pod)), body=options)


async def _main(kubeconfig: str) -> None:
    async with Cluster.connect(kubeconfig) as cluster:
        await Kubelet(cluster).run()


if __name__ == "__main__":
    asyncio.run(_main(sys.argv[1]))
