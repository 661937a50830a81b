package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/transport/connection"
	"github.com/plegkit/plegkit/internal/transport/socket"
)

// UnreachableError says why there is no runtime to talk to, and what to do.
type UnreachableError struct {
	Cause  string
	Remedy string
	err    error
}

func (e *UnreachableError) Error() string { return e.Cause + "; " + e.Remedy }
func (e *UnreachableError) Unwrap() error { return e.err }

// A local socket accepts or refuses at once. A pipe can be busy.
const reachTimeout = 250 * time.Millisecond

// Reach checks that something listens at the endpoint. gRPC would keep only the
// text of the error, which is not enough to choose a remedy.
func (e Endpoint) Reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	conn, err := e.socket.Dial(ctx)
	if err == nil {
		return conn.Close()
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil // The pipe is busy, or we are short of CPU. The calls will tell.
	}
	path := e.socket.Path
	var info fs.FileInfo
	// A stat of a pipe would connect to it, and fail while it is busy.
	if !e.socket.Pipe {
		var statErr error
		info, statErr = os.Stat(path)
		err = cmp.Or(statErr, err)
	}
	switch {
	case errors.Is(err, socket.ErrStaleMount):
		cause := path + " is a mount of a socket file that the runtime has since deleted"
		return e.unreachable(cause, "mount the socket's directory instead of the file, as the runtime makes a new one at each start", err)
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

// Greet checks that what listens could be a CRI runtime. One that hangs passes, as
// does one that answers with an error of its own, like containerd while it starts.
func (e Endpoint) Greet(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := connection.New(e.socket.Dial)
	if err != nil {
		return err
	}
	// Closing can wait seconds on a peer that reads nothing.
	defer func() { go conn.Close() }()

	// The peer is filled in once the call has been sent, so only if the other side speaks gRPC.
	var server peer.Peer
	_, err = runtimeapi.NewRuntimeServiceClient(conn).Version(ctx, &runtimeapi.VersionRequest{}, grpc.Peer(&server))
	if code := status.Code(err); code == codes.Unimplemented || code == codes.Unavailable && server.Addr == nil {
		return e.Explain(err)
	}
	return nil
}

// Explain gives the remedy for a first CRI call that failed.
func (e Endpoint) Explain(err error) error {
	path := e.socket.Path
	if status.Code(err) == codes.Unimplemented {
		return e.unreachable(path+" does not serve CRI v1", `take "cri" out of containerd's disabled_plugins, or upgrade the runtime`, err)
	}
	cause := fmt.Sprintf("the CRI call to %s failed: %s", path, status.Convert(err).Message())
	return e.unreachable(cause, "check that it is a CRI runtime's socket, and read the runtime's log", err)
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
