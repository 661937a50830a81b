// Package guest tests plegkit on the node that fleets run: cgroup v2, with containerd and the
// kubelet under systemd. hack/test-guest.sh boots such a machine, and runs the tests in it.
// It is emulated, so they judge no time.
package guest
