# A StatefulSet, so that a replica which comes back finds its name and its files.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "furrow.name" . }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "furrow.serverSelector" . | nindent 6 }}
  template:
    metadata:
      {{- $labels := merge (include "furrow.serverSelector" . | fromYaml) (.Values.podLabels | default dict) }}
      labels: {{- toYaml $labels | nindent 8 }}
      annotations:
        # Changed files replace the pods.
        checksum/config: {{ include "furrow.files" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "furrow.name" . }}
      automountServiceAccountToken: {{ .Values.runs.enabled }}
      # A Job outlives this pod. An apply inside it does not, and needs time to finish.
      terminationGracePeriodSeconds: {{ ternary 60 3600 .Values.runs.enabled }}
      # Otherwise Kubernetes sets variables such as FURROW_PORT, which look like furrow's settings.
      enableServiceLinks: false
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: furrow
          image: {{ include "furrow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          ports:
            - name: http
              containerPort: 4141
          {{- with .Values.existingSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            # Generous limits, because a restart kills any apply that runs in this pod.
            timeoutSeconds: 10
            failureThreshold: 12
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/furrow
            - name: data
              mountPath: /var/lib/furrow
            - name: tmp
              mountPath: /tmp
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "furrow.name" . }}
            items:
              - { key: furrow.toml, path: furrow.toml }
              {{- if .Values.runs.enabled }}
              - { key: pod.yaml, path: pod.yaml }
              {{- end }}
              {{- range $path, $_ := .Values.files }}
              - { key: {{ include "furrow.fileKey" $path | quote }}, path: {{ quote $path }} }
              {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
