// Package windows tests the client and plegctl over a named pipe, with the fake
// for a runtime. On Linux, hack/test-wine.sh runs these tests under wine.
package windows
