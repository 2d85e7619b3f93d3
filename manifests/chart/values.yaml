image:
  repository: kubemolt
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

options:
  serviceHold: 30s
  answerWithin: 25s
  updateWithin: 10s
  orphanGrace: 5m
  maxRetiring: 5
  keepPlans: 10
  keepPlansFor: 30d
  verbose: false

# Without it, each replica makes and rotates its own certificate.
certManager:
  enabled: false
  # A self-signed Issuer is made if this is empty. Another one has to put ca.crt into the Secret.
  issuerRef: {}

# A PodMonitor and a PrometheusRule, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}

# Turn it off, or pass --no-hooks, where the output of `helm template` is applied as it is.
uninstallHook: true

resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}

nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
