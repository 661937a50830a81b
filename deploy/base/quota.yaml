# GKE admits system-node-critical pods outside kube-system only under a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: plegkit
spec:
  hard:
    # More than any cluster has nodes.
    pods: "100000"
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]
