//go:build !linux

package kernelids

import (
	"errors"
	"fmt"
)

func inodeOf(string) (uint64, error) {
	return 0, fmt.Errorf("cgroups and namespaces need Linux: %w", errors.ErrUnsupported)
}
