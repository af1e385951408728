apiVersion: v1
kind: ConfigMap
metadata: {{- include "pasca.metadata" (list . "scripts") | nindent 2 }}
data: {{- (.Files.Glob "files/*.{sh,py}").AsConfig | nindent 2 }}
