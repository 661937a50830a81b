package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// UnreachableError says why there is no runtime to talk to, and what to do.
type UnreachableError struct {
	Cause  string
	Remedy string
	err    error
}

func (e *UnreachableError) Error() string { return e.Cause + "; " + e.Remedy }
func (e *UnreachableError) Unwrap() error { return e.err }

// A local socket accepts or refuses at once.
const reachTimeout = 500 * time.Millisecond

// Reach checks that something listens at the endpoint. gRPC would keep only the
// text of the error, which is not enough to choose a remedy.
func (e Endpoint) Reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	path := e.socket.Path
	info, err := os.Stat(path)
	if err == nil && !e.socket.Pipe {
		var conn net.Conn
		if conn, err = e.socket.Dial(ctx); err == nil {
			return conn.Close()
		}
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return e.unreachable("no socket at "+path, "start the runtime, or name its socket with --runtime-endpoint", err)
	case errors.Is(err, fs.ErrPermission):
		return e.unreachable("no permission to use "+path, "run as root (sudo), or join the group that owns the socket", err)
	case info != nil && (info.Mode().IsRegular() || info.IsDir()):
		return e.unreachable(path+" is not a socket", "name the runtime's socket with --runtime-endpoint", err)
	default:
		cause := fmt.Sprintf("no runtime answers at %s: %v", path, innermost(err))
		return e.unreachable(cause, "start the runtime, or read its log to see why it is down", err)
	}
}

// Explain gives the remedy for a first CRI call that failed.
func (e Endpoint) Explain(err error) error {
	path := e.socket.Path
	if status.Code(err) == codes.Unimplemented {
		return e.unreachable(path+" does not serve CRI v1", `take "cri" out of containerd's disabled_plugins, or upgrade the runtime`, err)
	}
	cause := fmt.Sprintf("the CRI call to %s failed: %s", path, status.Convert(err).Message())
	return e.unreachable(cause, "check that it is a CRI runtime's socket, and that the runtime has finished starting", err)
}

func (e Endpoint) unreachable(cause, remedy string, err error) error {
	return &UnreachableError{Cause: fmt.Sprintf("%s (from %s)", cause, e.Source), Remedy: remedy, err: err}
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
