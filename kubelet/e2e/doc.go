// Package e2e holds the tests that run the stock and the patched kubelet on a real
// containerd, standalone and with an API server. They need root, the programs from
// "hack/tools.sh node cluster" and PLEGKIT_REAL_NODE=1. The tag "measure" adds the
// tests that take minutes and judge times.
//
// They build both kubelets, unless PLEGKIT_STOCK_KUBELET and PLEGKIT_KUBELET give
// the absolute paths of ones that are built already.
package e2e
