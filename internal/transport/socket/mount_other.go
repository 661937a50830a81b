//go:build !unix

package socket

func isStaleMount(string) bool { return false }
