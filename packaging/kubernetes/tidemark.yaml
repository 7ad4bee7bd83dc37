# NOT RUN: no test applies this to a cluster.
#
# Two replicas, of which one streams and one stands by. First make the secret:
#   kubectl create secret generic tidemark \
#     --from-literal=DATABASE_URL=postgres://app:password@db/shop \
#     --from-literal=TIDEMARK_API_TOKEN="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: tidemark
data:
  tidemark.toml: |
    name = "shop"

    [source]
    url = "${DATABASE_URL}"
    tables = ["orders"]

    [sinks.events]
    url = "kafka://broker:9092"

    # No pod then needs a lasting volume, and either can take over.
    [state]
    store = "source"

    [api]
    listen = "0.0.0.0:8080"

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidemark
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: tidemark }
  template:
    metadata:
      labels: { app: tidemark }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than shutdown_timeout, which is 30s.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: tidemark }
      containers:
        - name: tidemark
          image: tidemark:0.2.0  # Built from packaging/Dockerfile.
          envFrom:
            - secretRef: { name: tidemark }
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          # Not /readyz, which fails on a standby. A new pod stands by until the old one stops, so
          # a rolling update would wait for ever.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tidemark, readOnly: true }
            - { name: scratch, mountPath: /var/lib/tidemark }
      volumes:
        - name: config
          configMap: { name: tidemark }
        # For the control socket, and large transactions while they wait for their commit.
        - name: scratch
          emptyDir: {}
