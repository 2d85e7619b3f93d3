"""Finds the cluster and the caller's credentials where kubectl finds them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import kube_config

from kubemolt.cluster.errors import NoCredentials

_DEFAULT_PATH = "~/.kube/config"
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def _raise_errors(record: logging.LogRecord) -> bool:
    """The library only logs that a credential plugin has failed, and goes on as nobody."""
    raise config.ConfigException(record.getMessage())


kube_config.logger.setLevel(logging.ERROR)
kube_config.logger.addFilter(_raise_errors)


def _is_in_a_pod() -> bool:
    has_file = os.environ.get("KUBECONFIG") or Path(_DEFAULT_PATH).expanduser().exists()
    return "KUBERNETES_SERVICE_HOST" in os.environ and not has_file


class Credentials:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, in_cluster: bool = False) -> None:
        self._in_cluster = in_cluster or (not kubeconfig and not context and _is_in_a_pod())
        self._paths = kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT_PATH
        self._context = context
        self._loader: kube_config.KubeConfigLoader | None = None
        self.configuration = Configuration()
        self.namespace = "default"
        """The context's own."""
        self.impersonation: dict[str, str] = {}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (
            config.ConfigException,
            yaml.YAMLError,
            OSError,
            TypeError,
            AttributeError,
            ValueError,
            KeyError,
        ) as error:
            source = "the pod's ServiceAccount (outside a cluster, set KUBECONFIG)" if self._in_cluster else self._paths
            # Other errors quote the file, which holds credentials.
            cause = str(error) if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig file"
            raise NoCredentials(f"cannot use {source}: {cause}") from None

    async def load(self) -> None:
        """Called again, it renews a token that has expired."""
        with self._explaining():
            if self._in_cluster:
                config.load_incluster_config(client_configuration=self.configuration)
                self.namespace = _POD_NAMESPACE.read_text()
            else:
                self._loader = self._loader or self._read()
                await self._loader.load_and_set(self.configuration)

    def contexts(self) -> list[str]:
        with self._explaining():
            return [each["name"] for each in self._files().config.value["contexts"]]

    def _files(self) -> kube_config.KubeConfigMerger:
        paths = (Path(each).expanduser() for each in self._paths.split(os.pathsep) if each)
        files = kube_config.KubeConfigMerger(os.pathsep.join(str(p) for p in paths if p.is_file() and p.stat().st_size))
        if not files.paths:
            raise config.ConfigException("it is missing or empty")
        return files

    def _read(self) -> kube_config.KubeConfigLoader:
        files = self._files()
        # kubectl takes the first file's current context, and the library the last one's.
        current = (each.get("current-context") for each in files.config_files.values())
        name = self._context or next(filter(None, current), None)
        contexts, users = (
            {each["name"]: each.value.get(part) or {} for each in files.config.value[f"{part}s"]}
            for part in ("context", "user")
        )
        if name not in contexts:
            raise config.ConfigException(f"it has no context {name!r}" if name else "it names no current context")
        self.namespace = contexts[name].get("namespace") or self.namespace
        user = users.get(contexts[name].get("user"), {})
        if user.keys() & {"as-groups", "as-uid", "as-user-extra"}:
            raise config.ConfigException("of its user's impersonation, only `as` is supported")
        self.impersonation = {"Impersonate-User": user["as"]} if user.get("as") else {}
        return kube_config.KubeConfigLoader(files.config, active_context=name, config_base_path=None)
