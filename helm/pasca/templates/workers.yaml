{{- if not .Values.ray.address }}
{{- $workers := deepCopy .Values.workers }}
{{- $image := include "pasca.image" . }}
{{- if $workers.gpus }}
{{- $image = printf "%s-cuda" $image }}
{{- $gpus := dict "nvidia.com/gpu" $workers.gpus }}
{{- $_ := mergeOverwrite $workers.resources (dict "requests" $gpus "limits" $gpus) }}
{{- $_ := set $workers "tolerations" (append $workers.tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "pasca.metadata" (list . "worker") | nindent 2 }}
spec:
  replicas: {{ $workers.replicas }}
  # A full cluster has no GPU for a pod to surge onto.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}
  selector:
    matchLabels: {{- include "pasca.selector" (list . "worker") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pasca.labels" (list . "worker") | nindent 8 }}
    spec:
      {{- include "pasca.pod" (list . $workers) | nindent 6 }}
      # Time to save a checkpoint and hand the lease back.
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: {{ $image | quote }}
          {{- include "pasca.container" . | nindent 10 }}
          args: [node]
          env:
            - {name: PASCA_RAY, value: {{ include "pasca.head" . | quote }}}
            - name: PASCA_CPUS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
            - {name: PASCA_GPUS, value: {{ $workers.gpus | quote }}}
            - {name: PASCA_READY_FILE, value: /tmp/ready}
            {{- include "pasca.rayVariables" . | nindent 12 }}
          {{- include "pasca.nodeProbe" . | nindent 10 }}
          resources: {{ toJson $workers.resources }}
          volumeMounts: {{- include "pasca.scratchMounts" . | nindent 12 }}
      volumes: {{- include "pasca.scratchVolumes" $workers.sharedMemory | nindent 8 }}
{{- end }}
