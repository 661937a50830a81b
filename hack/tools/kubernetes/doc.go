// Package kubernetes pins the programs of a test cluster, and Kubernetes' node
// e2e suite, to the release that the kubelet is built from.
package kubernetes

// A test binary cannot be named in a tool line, so an import pins what it needs.
import _ "k8s.io/kubernetes/test/e2e_node"
