apiVersion: apps/v1
kind: Deployment
metadata:
  name: consensor-workers
spec:
  replicas: 2 # More than `shards` would be spares.
  selector:
    matchLabels: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "6066" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They are variables that start with CONSENSOR_, as settings do.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: consensor
          args: [worker, /etc/consensor/consensor.toml, --host, 0.0.0.0, --port, "6066"]
          envFrom:
            - secretRef: { name: consensor, optional: true }
          ports:
            - { name: http, containerPort: 6066 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/consensor, readOnly: true }
            - { name: state, mountPath: /var/lib/consensor }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: consensor-settings } }
        - { name: state, emptyDir: {} } # A cache: a new pod rebuilds it from Kafka.
        - { name: tmp, emptyDir: {} }
---
# Headless, so that each worker is scraped by itself, also while it restores.
apiVersion: v1
kind: Service
metadata:
  name: consensor-workers
  labels: { app.kubernetes.io/name: consensor }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: worker }
  ports:
    - { name: http, port: 6066, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: consensor-workers
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: worker }
