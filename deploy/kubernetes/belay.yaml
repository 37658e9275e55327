# Two nodes on a PostgreSQL that you provide. See docs/install.md for the Secret "belay".
apiVersion: v1
kind: ConfigMap
metadata:
  name: belay
data:
  belay.yaml: |
    admin_listen: 0.0.0.0:8081
    public_url: https://hooks.example.com
    log_format: json
    # sources:
    #   stripe:
    #     provider: stripe
    #     secrets: ["${STRIPE_WEBHOOK_SECRET}"] # a key of the Secret
    #     destinations:
    #       app:
    #         url: http://app/hooks
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: belay
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: belay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: belay}
    spec:
      automountServiceAccountToken: false
      # A Service named belay would otherwise set BELAY_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: belay}
      containers:
        - name: belay
          image: registry.example.com/belay:0.1.0 # built from the Dockerfile
          envFrom:
            - secretRef: {name: belay}
          ports:
            - {name: public, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: public}
            periodSeconds: 2
            failureThreshold: 300 # a migration may take a while
          livenessProbe:
            httpGet: {path: /healthz, port: public}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: public}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending requests here
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/belay, readOnly: true}
      volumes:
        - name: config
          configMap: {name: belay}
---
# For providers and the portal: point your Ingress or Gateway here.
apiVersion: v1
kind: Service
metadata:
  name: belay
spec:
  selector: {app.kubernetes.io/name: belay}
  ports:
    - {name: public, port: 80, targetPort: public}
---
# For your applications, the dashboard and Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: belay-admin
spec:
  selector: {app.kubernetes.io/name: belay}
  ports:
    - {name: admin, port: 80, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: belay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: belay}
