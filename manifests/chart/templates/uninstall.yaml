{{- /* The Job has the operator's rights in every namespace, for as long as it runs. */}}
{{- define "kubemolt.hook" -}}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubemolt-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- include "kubemolt.hook" . | nindent 2 }}
{{- range $role := list "kubemolt" "kubemolt-namespace" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}-uninstall
  {{- include "kubemolt.hook" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: kubemolt-uninstall, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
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
      serviceAccountName: kubemolt-uninstall
      restartPolicy: Never
      containers:
        - {{- include "kubemolt.container" . | nindent 10 }}
          args:
            - uninstall
            - --namespace={{ .Release.Namespace }}
            - --service-hold={{ .Values.options.serviceHold }}
