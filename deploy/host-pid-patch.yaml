# Gives the DaemonSet the host's PIDs, which its process watcher needs:
#   kubectl -n plegkit patch daemonset plegkit --patch-file deploy/host-pid-patch.yaml
spec:
  template:
    spec:
      hostPID: true
