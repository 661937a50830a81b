apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: DaemonSet}
    patch: |
      - op: replace
        path: /spec/template/spec/volumes/0/hostPath/path
        value: /var/snap/microk8s/common/run
