# Runs "plegctl watch" on every Linux node. ../README.md says what to change.
apiVersion: v1
kind: Namespace
metadata:
  name: plegkit
  labels:
    # The stricter levels forbid a hostPath volume.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plegkit
  namespace: plegkit
  labels:
    app.kubernetes.io/name: plegkit
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: plegkit
  updateStrategy:
    rollingUpdate:
      # A new pod on a stalled runtime never gets Ready, and must not halt a rollout.
      # This is the least share that is two pods in every cluster of two nodes or more.
      maxUnavailable: 51%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plegkit
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      # It is needed most on a node that is in trouble.
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        # The socket's group, which may read and write it.
        runAsGroup: 0
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: plegctl
          image: localhost/plegkit/plegctl:dev
          args:
            - watch
            - --runtime-endpoint=unix:///run/cri/containerd.sock
            - --output=json
            - --listen=:9464
          ports:
            - name: http
              containerPort: 9464
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          # Not /healthz: a restart mends no runtime, and loses what names the culprit.
          livenessProbe:
            tcpSocket:
              port: http
            periodSeconds: 30
            timeoutSeconds: 5
          # No CPU limit, and a request that a busy node honours, as a starved reader of the event stream can hold up containerd until its lease ends.
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: runtime
              mountPath: /run/cri
              readOnly: true
              # Other containers' roots are mounted below it, and must not be kept here.
              mountPropagation: HostToContainer
      volumes:
        # The directory, as the runtime makes a new socket each time that it starts.
        - name: runtime
          hostPath:
            path: /run/containerd
            type: Directory
