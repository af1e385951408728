apiVersion: v1
kind: Pod
metadata:
  {{- include "pasca.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "pasca.pod" (list . .Values.server) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "pasca.image" . | quote }}
      {{- include "pasca.container" . | nindent 6 }}
      command: [python, /scripts/smoke.py]
      env:
        - name: PASCA_SERVER
          value: http://{{ include "pasca.name" . }}-server:{{ .Values.server.service.port }}
        {{- include "pasca.secretVariable" (list . "PASCA_TOKEN" "api-token") | nindent 8 }}
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits: {memory: 1Gi}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: scripts, mountPath: /scripts}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: scripts, configMap: {name: {{ include "pasca.name" . }}-scripts}}
