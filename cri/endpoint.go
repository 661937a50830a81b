package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
)

const endpointForms = "use unix:///path/to.sock, the socket's bare path or, on Windows, npipe:////./pipe/name"

// parseEndpoint does not read the endpoint as a URL, which would mangle a path
// with "%", "?" or "#" in it.
func parseEndpoint(endpoint string) (dialFunc, error) {
	if strings.TrimSpace(endpoint) == "" {
		return nil, errors.New("it is empty; " + endpointForms)
	}
	if strings.ContainsFunc(endpoint, unicode.IsControl) {
		return nil, errors.New("it holds a control character")
	}
	if strings.HasPrefix(endpoint, pipePrefix) {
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
			return nil, errors.New("unix:// must be followed by an absolute path, as in unix:///run/containerd/containerd.sock")
		}
		return socketEndpoint(path)
	case "npipe":
		return pipeEndpoint(rest)
	default:
		return nil, errors.New("only local sockets are supported; " + endpointForms)
	}
}

func socketEndpoint(path string) (dialFunc, error) {
	// The kernel's own answer would be "invalid argument", on every call.
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the path has %d bytes, and a Unix socket's may have %d", len(path), limit)
	}
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}, nil
}

const pipePrefix = `\\.\pipe\`

func pipeEndpoint(address string) (dialFunc, error) {
	path, err := pipePath(address)
	if err != nil {
		return nil, err
	}
	return pipeDialer(path)
}

// pipePath takes a local pipe's address with either kind of slash, any number of
// them in front, and with or without the "." that stands for this host.
func pipePath(address string) (string, error) {
	path := strings.TrimLeft(strings.ReplaceAll(address, "/", `\`), `\`)
	name, found := strings.CutPrefix(strings.TrimPrefix(path, `.\`), `pipe\`)
	if !found || name == "" {
		return "", errors.New("it must name a local pipe, as in npipe:////./pipe/containerd-containerd")
	}
	return pipePrefix + name, nil
}
