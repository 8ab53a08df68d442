# One agent for all classifiers. To scale one apart, copy this and add its name to `args`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consensor-classifiers
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: classifier }
  template:
    metadata:
      labels: { app.kubernetes.io/name: consensor, app.kubernetes.io/component: classifier }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: classifier
          image: consensor
          args: [classifier, /etc/consensor/consensor.toml]
          envFrom:
            - secretRef: { name: consensor, optional: true }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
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
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
