// Package socket parses a CRI endpoint, and connects to the Unix socket or named
// pipe that it stands for.
package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"unicode"
)

const endpointForms = "use unix:///path/to.sock, the socket's bare path or, on Windows, npipe:////./pipe/name"

// Address is where a runtime listens.
type Address struct {
	Path string
	// Pipe says that Path is a Windows named pipe, and not a Unix socket.
	Pipe bool
}

// ErrStaleMount is why a socket refuses for good in a container that mounted the
// file: a runtime makes a new file each time that it starts.
var ErrStaleMount = errors.New("the socket is mounted as a file, which the runtime has since deleted; mount its directory instead")

// Dial opens one connection.
func (a Address) Dial(ctx context.Context) (net.Conn, error) {
	if a.Pipe {
		return dialPipe(ctx, a.Path)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", a.Path)
	if errors.Is(err, syscall.ECONNREFUSED) && isStaleMount(a.Path) {
		return nil, fmt.Errorf("%w: %w", err, ErrStaleMount)
	}
	return conn, err
}

// Parse takes the forms of endpoint that cri.Dial documents.
func Parse(endpoint string) (Address, error) {
	address, err := parse(endpoint)
	if err != nil {
		return Address{}, fmt.Errorf("invalid runtime endpoint %q: %w", endpoint, err)
	}
	return address, nil
}

// parse does not read the endpoint as a URL, which would mangle a path with
// "%", "?" or "#" in it.
func parse(endpoint string) (Address, error) {
	if strings.TrimSpace(endpoint) == "" {
		return Address{}, errors.New("it is empty; " + endpointForms)
	}
	if strings.ContainsFunc(endpoint, unicode.IsControl) {
		return Address{}, errors.New("it holds a control character")
	}
	if strings.HasPrefix(strings.ToLower(withBackslashes(endpoint)), pipePrefix) {
		return pipeEndpoint(endpoint)
	}
	scheme, rest, hasScheme := strings.Cut(endpoint, ":")
	if !hasScheme || strings.ContainsAny(scheme, `/\`) || filepath.IsAbs(endpoint) {
		return socketEndpoint(endpoint)
	}
	switch strings.ToLower(scheme) {
	case "unix":
		path := strings.TrimPrefix(rest, "//")
		if !strings.HasPrefix(path, "/") && !filepath.IsAbs(path) {
			return Address{}, errors.New("unix:// must be followed by an absolute path, as in unix:///run/containerd/containerd.sock")
		}
		return socketEndpoint(path)
	case "npipe":
		return pipeEndpoint(rest)
	default:
		return Address{}, errors.New("only local sockets are supported; " + endpointForms)
	}
}

func socketEndpoint(path string) (Address, error) {
	// The kernel's own answer would be "invalid argument", on every call.
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return Address{}, fmt.Errorf("the path has %d bytes, and a Unix socket's may have %d", len(path), limit)
	}
	return Address{Path: path}, nil
}

const pipePrefix = `\\.\pipe\`

var errNoPipes = errors.New("named pipes exist only on Windows; use unix:///path/to.sock")

func pipeEndpoint(address string) (Address, error) {
	path, err := pipePath(address)
	if err != nil {
		return Address{}, err
	}
	if runtime.GOOS != "windows" {
		return Address{}, errNoPipes
	}
	return Address{Path: path, Pipe: true}, nil
}

// pipePath takes a local pipe's address with either kind of slash, any number of
// them in front, and with or without the "." that stands for this host.
func pipePath(address string) (string, error) {
	path := strings.TrimLeft(withBackslashes(address), `\`)
	folder, name, _ := strings.Cut(strings.TrimPrefix(path, `.\`), `\`)
	if !strings.EqualFold(folder, "pipe") || name == "" {
		return "", errors.New("it must name a local pipe, as in npipe:////./pipe/containerd-containerd")
	}
	return pipePrefix + name, nil
}

func withBackslashes(path string) string { return strings.ReplaceAll(path, "/", `\`) }
