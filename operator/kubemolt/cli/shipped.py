"""`kubemolt crds`."""

import yaml

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.cluster.client import Cluster
from kubemolt.deployers import helm
from kubemolt.engine.releases import Releases


class NotFound(Exception):
    pass


async def crds(namespace: str, release: str, only: list[str]) -> str:
    async with Cluster.connect() as cluster:
        releases = Releases(cluster)
        history = await releases.history(namespace, release) if selectors.is_valid({"name": release}) else []
        shipped = await releases.unpack(history[0], helm.shipped_crds) if history else None
    if shipped is None:
        raise NotFound(f"namespace {namespace!r} has no Helm release {release!r}, or Helm is changing it")
    if missing := sorted(set(only) - set(map(obj.name, shipped))):
        raise NotFound(f"the chart of release {release} ships no CRD {', '.join(map(repr, missing))}")
    return yaml.dump_all([each for each in shipped if not only or obj.name(each) in only], Dumper=yaml.CSafeDumper)
