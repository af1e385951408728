{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "pasca.secretName" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata: {{- include "pasca.metadata" (list . "secrets") | nindent 2 }}
data:
  {{- range list "api-token" "ray-token" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
