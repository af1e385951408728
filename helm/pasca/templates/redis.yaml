{{- if not .Values.redis.urlSecret.name }}
{{- $redis := .Values.redis }}
{{- $name := printf "%s-redis" (include "pasca.name" .) }}
{{- $shards := list }}
{{- range until (int $redis.shards) }}
{{- $shards = append $shards (printf "%s-%d.%s.%s.svc:6379" $name . $name $.Release.Namespace) }}
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "pasca.metadata" (list . "redis") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "pasca.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "pasca.metadata" (list . "redis") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $redis.shards }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "pasca.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pasca.labels" (list . "redis") | nindent 8 }}
    spec:
      {{- include "pasca.pod" (list . $redis) | nindent 6 }}
      containers:
        - name: redis
          image: {{ $redis.image | quote }}
          {{- include "pasca.container" . | nindent 10 }}
          command: [sh, /scripts/redis-shard.sh]
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: SHARDS, value: {{ join " " $shards | quote }}}
            - {name: LISTEN, value: 0.0.0.0}
            - {name: FOLDER, value: /tmp}
            - {name: MAX_MEMORY, value: {{ div (mul $redis.memoryMi 1048576 85) 100 | quote }}}
            {{- include "pasca.secretVariable" (list . "REDISCLI_AUTH" "redis-password") | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          {{- /* Not the cluster's state: a rolling update would wait for the shards that it has yet to replace. */}}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli -p 6379 ping | grep -q PONG]
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          resources:
            requests: {cpu: {{ $redis.cpu | quote }}, memory: {{ int $redis.memoryMi }}Mi}
            limits: {memory: {{ int $redis.memoryMi }}Mi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: scripts, configMap: {name: {{ include "pasca.name" . }}-scripts}}
{{- end }}
