"""The labels and annotations of Argo Rollouts."""

HASH = "rollouts-pod-template-hash"
REVISION = "rollout.argoproj.io/revision"
SCALE_DOWN_DEADLINE = "scale-down-deadline"
EPHEMERAL_METADATA = "rollout.argoproj.io/ephemeral-metadata"
# On a Service whose selector the controller steers between revisions.
MANAGED_BY = "argo-rollouts.argoproj.io/managed-by-rollouts"
# A controller sees only the Rollouts with its own value, or with none.
INSTANCE = "argo-rollouts.argoproj.io/controller-instance-id"
