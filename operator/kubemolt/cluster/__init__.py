"""The only user of the Kubernetes client."""

import sys
from importlib import import_module


def _leave_the_synchronous_client_unloaded() -> None:
    """The package's top imports all of it, which would cost each process memory and time."""
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        import_module("kubernetes")
    finally:
        sys.set_lazy_imports(mode)


_leave_the_synchronous_client_unloaded()
