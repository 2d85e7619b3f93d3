{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "kubemolt.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "kubemolt.metadata" . | nindent 2 }}
spec:
  secretName: kubemolt-certificate
  commonName: kubemolt
  dnsNames: ["kubemolt.{{ .Release.Namespace }}.svc"]
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "kubemolt") | toJson }}
{{- end }}
