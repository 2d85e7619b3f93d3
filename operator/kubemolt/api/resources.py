"""Where the kinds that kubemolt reads and writes are served."""

from dataclasses import dataclass
from urllib.parse import quote

from kubemolt.api import names


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    is_optional: bool = False
    """Another project's custom resource, which a cluster may not have."""

    def __post_init__(self) -> None:
        # One that is discovered later, such as Knative's Service, does not take a known kind's place.
        _BY_KIND.setdefault(self.kind, self)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def type_meta(self) -> dict[str, str]:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def root(self) -> str:
        """Where its group and version are described."""
        return f"{'/apis' if self.group else '/api'}/{self.api_version}"

    def describes(self, manifest: dict[str, object]) -> bool:
        return (manifest["apiVersion"], manifest["kind"]) == (self.api_version, self.kind)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = ["namespaces", namespace] if namespace else []
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join([self.root, *parts])


_BY_KIND: dict[str, Resource] = {}


def of_kind(kind: str) -> Resource:
    return _BY_KIND[kind]


CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
EVENTS = Resource("", "v1", "Event", "events")
NAMESPACES = Resource("", "v1", "Namespace", "namespaces")
NODES = Resource("", "v1", "Node", "nodes")
PODS = Resource("", "v1", "Pod", "pods")
REPLICATION_CONTROLLERS = Resource("", "v1", "ReplicationController", "replicationcontrollers")
SECRETS = Resource("", "v1", "Secret", "secrets")
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts")
SERVICES = Resource("", "v1", "Service", "services")
CONTROLLER_REVISIONS = Resource("apps", "v1", "ControllerRevision", "controllerrevisions")
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets")
JOBS = Resource("batch", "v1", "Job", "jobs")
DAEMON_SETS = Resource("apps", "v1", "DaemonSet", "daemonsets")
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets")
AUTOSCALERS = Resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
BUDGETS = Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices")
INGRESSES = Resource("networking.k8s.io", "v1", "Ingress", "ingresses")
NETWORK_POLICIES = Resource("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies")
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews")
OWN_ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles")
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "RoleBinding", "rolebindings")
CLUSTER_ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings")
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "StorageClass", "storageclasses")
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions")
PLANS = Resource(names.GROUP, names.VERSION, "MigrationPlan", "migrationplans")
ROLLOUTS = Resource("argoproj.io", "v1alpha1", "Rollout", "rollouts", is_optional=True)
ANALYSIS_RUNS = Resource("argoproj.io", "v1alpha1", "AnalysisRun", "analysisruns", is_optional=True)
EXPERIMENTS = Resource("argoproj.io", "v1alpha1", "Experiment", "experiments", is_optional=True)
CSVS = Resource("operators.coreos.com", "v1alpha1", "ClusterServiceVersion", "clusterserviceversions", is_optional=True)
TRAFFIC_SPLITS = Resource("split.smi-spec.io", "v1alpha1", "TrafficSplit", "trafficsplits", is_optional=True)
DESTINATION_RULES = Resource("networking.istio.io", "v1alpha3", "DestinationRule", "destinationrules", is_optional=True)

_ADMISSION = ("admissionregistration.k8s.io", "v1")
MUTATING_WEBHOOKS = Resource(*_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
VALIDATING_WEBHOOKS = Resource(*_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
POLICIES = Resource(*_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
POLICY_BINDINGS = Resource(*_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")

# What a MigrationPlan can name.
TARGETS = (DEPLOYMENTS, ROLLOUTS, STATEFUL_SETS, DAEMON_SETS, JOBS, SERVICES, REPLICA_SETS)

# Objects of these kinds get their owner reference back when their owner is replaced. Others stay, without an owner.
OWNABLE = (CONFIG_MAPS, SECRETS, SERVICES, SERVICE_ACCOUNTS, CLAIMS, AUTOSCALERS, BUDGETS, NETWORK_POLICIES, INGRESSES)
