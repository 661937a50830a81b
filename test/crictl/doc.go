// Package crictl tests that the real crictl can drive the fake runtime.
package crictl
