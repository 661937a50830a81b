//go:build !windows

package cri

import "errors"

func pipeDialer(string) (dialFunc, error) {
	return nil, errors.New("named pipes exist only on Windows; use unix:///path/to.sock")
}
