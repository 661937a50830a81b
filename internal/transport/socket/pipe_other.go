//go:build !windows

package socket

import (
	"context"
	"net"
)

func dialPipe(context.Context, string) (net.Conn, error) { return nil, errNoPipes }
