import itertools

import pytest

from harness import invariants
from harness.argo import CRDS, Argo
from harness.manifests import NEW, OLD, rollout, service
from harness.namespace import Namespace
from harness.operator import Operator
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.sandbox import binaries, control_plane
from kubemolt.sandbox.observer import observing

_numbers = itertools.count()


@pytest.fixture(scope="session")
def sandbox():
    with control_plane.running(binaries.fetch()) as running:
        yield running


@pytest.fixture(scope="session")
def observer(sandbox):
    with observing(sandbox.kubeconfig) as running:
        yield running


def _create(sandbox, observer, name, mode):
    namespace = Namespace(sandbox, observer, name)
    metadata = {"name": name, "labels": {names.MODE: mode} if mode else {}}
    namespace.call("create", resources.NAMESPACES.type_meta | {"metadata": metadata})
    eventually(lambda: namespace.get("ServiceAccount", "default"))
    return namespace


@pytest.fixture(scope="session")
def operator(sandbox, observer):
    home = _create(sandbox, observer, names.NAME, names.AUTO)
    home.apply(service(OLD, name="probe"))
    running = Operator(home)
    running.start()
    return running


@pytest.fixture(scope="session")
def _argo(operator):
    return Argo(operator.admin)


@pytest.fixture
def argo(_argo):
    """Installed when a test first needs it, and so after the operator has started."""
    if not _argo.is_installed:
        _argo.install()
    return _argo


@pytest.fixture
def mutable_selector(argo, new_namespace):
    """The CRD of Argo Rollouts up to 1.8."""
    if CRDS and argo.is_immutable:
        pytest.skip("this is the CRD of 1.9")
    probing = new_namespace(mode=None)
    probing.apply(rollout(OLD, replicas=0))
    with argo.with_mutable_selector(
        lambda: probing.apply(rollout(NEW), flags=["--dry-run=server"], ok=None).returncode
    ):
        yield


@pytest.fixture
def new_namespace(sandbox, observer, operator):
    made = []

    def create(mode=names.AUTO):
        made.append(_create(sandbox, observer, f"test-{next(_numbers)}", mode))
        return made[-1]

    yield create
    for namespace in made:
        invariants.close(namespace)


@pytest.fixture
def plain(new_namespace):
    """A namespace that has not opted in."""
    return new_namespace(mode=None)


@pytest.fixture
def ns(new_namespace):
    """A namespace in auto mode."""
    return new_namespace()
