//go:build !linux

package realnode

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("a real node needs Linux")

func checkHost() error                            { return errNotLinux }
func ownSession() *syscall.SysProcAttr            { return nil }
func makeFIFO(string) error                       { return errNotLinux }
func inNamespace(int, string, func() error) error { return errNotLinux }
