# For containerd at its usual socket. An overlay cannot build on a folder above it, so the files are in base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
