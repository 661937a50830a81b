// Package adapter has the adapter's tests. They are in this module, and not in the
// adapter's own, so that they run on each release of Kubernetes.
package adapter
