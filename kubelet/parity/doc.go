// Package parity holds the tests that compare the adapter with the kubelet's own
// GenericPLEG, runtime manager and cache: seeded histories on which they must
// agree, and one test for each difference that docs/kubelet.md lists.
package parity
