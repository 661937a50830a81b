# A strategic merge patch for node-problem-detector's own DaemonSet, which has it run
# plegctl doctor. docs/doctor.md has the commands. For a runtime other than containerd,
# change the three paths marked "socket".
spec:
  template:
    spec:
      # Without the host's PIDs, doctor sees nothing of the host.
      hostPID: true
      containers:
        - name: node-problem-detector
          args:
            - --config.custom-plugin-monitor=/plegctl/node-problem-detector.json
          env:
            - name: CONTAINER_RUNTIME_ENDPOINT
              value: unix:///run/containerd/containerd.sock # socket
          # Under the stock 10m, doctor is starved and answers Unknown. Equal requests keep the pod Guaranteed.
          resources:
            requests: {cpu: 500m, memory: 160Mi}
            limits: {cpu: 500m, memory: 160Mi}
          volumeMounts:
            - name: runtime
              mountPath: /run/containerd # socket
              readOnly: true
              # Containers' root file systems are mounted below. Let their unmounts through.
              mountPropagation: HostToContainer
            - name: plegctl
              mountPath: /usr/local/bin
              readOnly: true
            - name: plegctl-config
              mountPath: /plegctl
              readOnly: true
      volumes:
        # The folder and not the file, as the runtime makes a new socket at each start.
        - name: runtime
          hostPath:
            path: /run/containerd # socket
            type: DirectoryOrCreate
        # Any other type would keep node-problem-detector off a node that lacks the runtime, or plegctl.
        - name: plegctl
          hostPath:
            path: /usr/local/bin
            type: DirectoryOrCreate
        - name: plegctl-config
          configMap:
            name: plegctl-doctor
