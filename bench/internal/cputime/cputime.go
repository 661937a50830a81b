// Package cputime reads how much processor time a process has used, in user
// and kernel mode and on all its threads.
package cputime

import (
	"os"
	"time"
)

// Self returns the processor time of this process.
func Self() (time.Duration, error) { return Of(os.Getpid()) }
