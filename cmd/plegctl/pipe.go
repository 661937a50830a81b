package main

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
)

// outputError ignores a pipe that its reader has closed, as head does.
func outputError(err error) error {
	const windowsBrokenPipe, windowsNoData = syscall.Errno(109), syscall.Errno(232)
	closed := errors.Is(err, syscall.EPIPE) ||
		runtime.GOOS == "windows" && (errors.Is(err, windowsBrokenPipe) || errors.Is(err, windowsNoData))
	if err == nil || closed {
		return nil
	}
	return fmt.Errorf("cannot write the output: %w", err)
}
