// Package containerd holds the tests that need a real containerd, and the contract
// suite that holds package fake to its behaviour. "make test-node" runs them
// all. A plain "go test" runs the contract on the fake, and skips the rest.
package containerd
