// Package e2e holds the tests that run the stock and the patched kubelet,
// standalone, on a real containerd. They need root, the programs from
// "make node-tools" and PLEGKIT_REAL_NODE=1.
//
// They build both kubelets, unless PLEGKIT_STOCK_KUBELET and PLEGKIT_KUBELET give
// the absolute paths of ones that are built already.
package e2e
