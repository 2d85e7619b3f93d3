"""A Service's EndpointSlices."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json

MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
CONTROLLER = "endpointslice-controller.k8s.io"


def query(service: Json, manager: str = CONTROLLER) -> str:
    return selectors.as_query({"kubernetes.io/service-name": obj.name(service), MANAGED_BY: manager})
