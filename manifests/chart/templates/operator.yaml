apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kubemolt.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: kubemolt}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubemolt}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "kubemolt.pod" . | nindent 6 }}
      serviceAccountName: kubemolt
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: kubemolt}
      containers:
        - {{- include "kubemolt.container" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --metrics-port=8080
            {{- range $name, $value := omit .Values.options "verbose" }}
            - --{{ kebabcase $name }}={{ $value }}
            {{- end }}
            {{- if .Values.options.verbose }}
            - --verbose
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --certificate-dir=/certificate
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 15
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.certManager.enabled }}
            - {name: certificate, mountPath: /certificate, readOnly: true}
            {{- end }}
      volumes:
        # A key passes through here on its way into the TLS library.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if .Values.certManager.enabled }}
        - name: certificate
          secret: {secretName: kubemolt-certificate}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kubemolt.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: kubemolt}
  ports:
    - {name: webhook, port: 9443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kubemolt.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: kubemolt}
