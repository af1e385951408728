{{- if not .Values.ray.address }}
apiVersion: v1
kind: Service
metadata: {{- include "pasca.metadata" (list . "ray") | nindent 2 }}
spec:
  # Ray's nodes call each other's own addresses.
  clusterIP: None
  selector: {{- include "pasca.selector" (list . "ray") | nindent 4 }}
  ports:
    - {name: gcs, port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "pasca.metadata" (list . "ray") | nindent 2 }}
spec:
  # Two heads would be two clusters.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "pasca.selector" (list . "ray") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pasca.labels" (list . "ray") | nindent 8 }}
    spec:
      {{- include "pasca.pod" (list . .Values.ray) | nindent 6 }}
      containers:
        - name: ray
          image: {{ include "pasca.image" . | quote }}
          {{- include "pasca.container" . | nindent 10 }}
          args: [node]
          env:
            - {name: PASCA_PORT, value: "6379"}
            - {name: PASCA_CPUS, value: "0"}
            - {name: PASCA_READY_FILE, value: /tmp/ready}
            {{- include "pasca.rayVariables" . | nindent 12 }}
          ports:
            - {name: gcs, containerPort: 6379}
          {{- include "pasca.nodeProbe" . | nindent 10 }}
          resources: {{ toJson .Values.ray.resources }}
          volumeMounts: {{- include "pasca.scratchMounts" . | nindent 12 }}
      volumes: {{- include "pasca.scratchVolumes" "256Mi" | nindent 8 }}
{{- end }}
