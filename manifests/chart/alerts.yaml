groups:
  - name: kubemolt
    rules:
      - alert: KubemoltDown
        expr: absent(kubemolt_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No kubemolt replica leads, so upgrades of immutable fields may fail and holds do not end.
      - alert: KubemoltPlanStalled
        expr: max by (namespace) (kubemolt_plans_stalled) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A migration makes no progress. See: kubectl -n {{ $labels.namespace }} get migrationplans"
      - alert: KubemoltServiceHeld
        expr: max by (namespace) (kubemolt_held_services) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A Service lacks its declared selector. See: kubectl -n {{ $labels.namespace }} get svc -l kubemolt.dev/held"
      - alert: KubemoltPlanWaiting
        expr: max by (namespace) (kubemolt_plans{phase=~"AwaitingApproval|Blocked"}) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "A plan waits for a person. See: kubectl -n {{ $labels.namespace }} get migrationplans"
      - alert: KubemoltWebhookSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(kubemolt_webhook_duration_seconds_bucket{webhook="mutate"}[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The mutating webhook nears its timeout, after which updates are not healed.
      - alert: KubemoltCertificateExpiring
        expr: kubemolt_certificate_expiry_seconds - time() < 12 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica has not renewed its certificate. See its log.
