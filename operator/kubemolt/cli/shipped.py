"""`kubemolt crds`."""

from dataclasses import replace

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.cli.connection import connected
from kubemolt.cli.failure import Failure, errors_as_one_line
from kubemolt.cli.options import Flags, Format
from kubemolt.cli.screen import Screen
from kubemolt.cluster.client import Cluster
from kubemolt.deployers import helm
from kubemolt.engine.releases import Releases


async def crds(flags: Flags, release: str, only: list[str]) -> int:
    async with connected(Cluster, flags) as (cluster, namespace):
        releases = Releases(cluster)
        history = await releases.history(namespace, release) if selectors.is_valid({"name": release}) else []
        with errors_as_one_line(helm.UnreadableRelease):
            shipped = await releases.unpack(history[0], helm.shipped_crds) if history else None
    if shipped is None:
        raise Failure(f"namespace {namespace!r} has no Helm release {release!r}, or Helm is changing it")
    if missing := sorted(set(only) - set(map(obj.name, shipped))):
        raise Failure(f"the chart of release {release} ships no CRD {', '.join(map(repr, missing))}")
    for each in shipped:
        if not only or obj.name(each) in only:
            Screen(replace(flags, output=flags.output or Format.YAML)).emit(each, is_one_of_many=True)
    return 0
