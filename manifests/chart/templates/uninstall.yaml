{{- if .Values.uninstallHook }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
# Beside the operator's own rights, the Job needs only to stop it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubemolt-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [kubemolt], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubemolt-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubemolt-uninstall}
subjects:
  - {kind: ServiceAccount, name: kubemolt, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: kubemolt-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "kubemolt.pod" . | nindent 6 }}
      serviceAccountName: kubemolt
      restartPolicy: Never
      containers:
        - {{- include "kubemolt.container" . | nindent 10 }}
          args:
            - uninstall
            - --namespace={{ .Release.Namespace }}
            - --service-hold={{ .Values.options.serviceHold }}
{{- end }}
