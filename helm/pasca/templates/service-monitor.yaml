{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "pasca.metadata" (list . "server") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge $metadata (dict "labels" .Values.serviceMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels: {{- include "pasca.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "pasca.secretName" . | quote }}, key: api-token}
{{- end }}
