"""Hands the fields that kubemolt wrote back to their owners."""

from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.planning import ownership


async def disclaim(cluster: Cluster, written: Json, owners: list[Json]) -> Json:
    """A write always claims what it changes, so this takes a second one. Without it, later applies conflict."""
    while ownership.is_claimed(written):
        try:
            changes = {"metadata": {"managedFields": ownership.restoring(written, owners)}}
            return await cluster.patch(written, changes, unchanged=True)
        except ApiError as error:
            live = await cluster.refresh(written) if error.is_conflict else None
            if live is None:
                raise
            written = live
    return written
