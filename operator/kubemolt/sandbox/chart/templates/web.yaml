{{- $label := ternary "app.kubernetes.io/name" "app" .Values.recommendedLabels }}
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    {{ $label }}: web
  ports:
    - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 5
  selector:
    matchLabels:
      {{ $label }}: web
  template:
    metadata:
      labels:
        {{ $label }}: web
    spec:
      containers:
        - name: web
          image: web:1
