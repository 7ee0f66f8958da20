# Three replicas of furrow on a PostgreSQL database of your own.
#
#     kubectl create secret generic furrow --from-env-file=furrow.env
#     kubectl apply -f config/kubernetes.yaml
#
# furrow.env sets GITHUB_TOKEN, WEBHOOK_SECRET, DATABASE_URL, FURROW_KEY and FURROW_ADMIN. Push the
# image to your registry and name it below, and route an Ingress to the Service. The nodes need Linux 6.2
# or newer, with Landlock on.
apiVersion: v1
kind: ConfigMap
metadata:
  name: furrow
data:
  furrow.toml: |
    listen = "0.0.0.0:4141"
    data_dir = "/var/lib/furrow/data"
    public_url = "https://furrow.example.com"
    database_url = { env = "DATABASE_URL" }
    encryption_key = { env = "FURROW_KEY" }
    admin_token = { env = "FURROW_ADMIN" }
    workers = 2

    [[forge]]
    name = "github"
    kind = "github"
    token = { env = "GITHUB_TOKEN" }
    webhook_secret = { env = "WEBHOOK_SECRET" }

    [[repo]]
    match = "github/acme/*"
    pass_env = ["AWS_*"]
---
apiVersion: v1
kind: Service
metadata:
  name: furrow
spec:
  selector:
    app.kubernetes.io/name: furrow
  ports:
    - name: http
      port: 80
      targetPort: http
---
# A StatefulSet, so that a replica which comes back finds its runs' files and can tell how they ended.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: furrow
spec:
  serviceName: furrow
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: furrow
  template:
    metadata:
      labels:
        app.kubernetes.io/name: furrow
    spec:
      # Stopping the pod kills running applies, so give them time to finish.
      terminationGracePeriodSeconds: 3600
      automountServiceAccountToken: false
      # Otherwise Kubernetes sets variables such as FURROW_PORT, which look like furrow's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: furrow
          image: registry.example.com/furrow:0.1.0
          ports:
            - name: http
              containerPort: 4141
          envFrom:
            - secretRef:
                name: furrow
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            # Generous limits, because a restart kills running applies.
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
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
      volumes:
        - name: config
          configMap:
            name: furrow
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: furrow
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: furrow
