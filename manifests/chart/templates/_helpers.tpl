{{- define "kubemolt.metadata" -}}
name: kubemolt
namespace: {{ .Release.Namespace | quote }}
labels: {app.kubernetes.io/name: kubemolt}
# kubemolt never migrates itself.
annotations: {kubemolt.dev/ignore: "true"}
{{- end }}

{{- define "kubemolt.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- end }}

{{- define "kubemolt.container" -}}
name: kubemolt
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
