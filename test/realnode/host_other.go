//go:build !linux

package realnode

import (
	"errors"
	"os"
	"syscall"
)

var errNotLinux = errors.New("a real node needs Linux")

func checkHost() error                            { return errNotLinux }
func ownSession() *syscall.SysProcAttr            { return nil }
func makeFIFO(string) error                       { return errNotLinux }
func stopProcess(*os.Process) error               { return errNotLinux }
func resumeProcess(*os.Process) error             { return errNotLinux }
func inNamespace(int, string, func() error) error { return errNotLinux }
