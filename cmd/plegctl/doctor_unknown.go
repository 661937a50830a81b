package main

import (
	"errors"
	"io/fs"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/endpoint"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/transport/socket"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
)

// isSetUpFault tells a doctor that cannot get at the runtime from a runtime that is
// down. A missing socket counts, as one that is not mounted looks like one that is gone.
func isSetUpFault(at endpoint.Endpoint, why error) bool {
	if errors.Is(why, fs.ErrNotExist) || errors.Is(why, fs.ErrPermission) || errors.Is(why, socket.ErrStaleMount) || status.Code(why) == codes.Unimplemented {
		return true
	}
	address, err := socket.Parse(at.Address)
	if err != nil || address.Pipe {
		return false
	}
	// A hostPath volume with no type makes a folder where the socket was missing.
	info, err := os.Stat(address.Path)
	return err == nil && (info.IsDir() || info.Mode().IsRegular())
}

// unknownCause says why the findings tell nothing of the runtime, if that is so.
func (f findings) unknownCause() (cause error) {
	if len(f.Problems) == 1 && (f.setUpFault || f.Problems[0].Reason == health.ReasonStarved) {
		return f.Problems[0].Err
	}
	return nil
}

func (f findings) verdict() string {
	if f.unknown == nil {
		return f.Verdict()
	}
	return printable.Truncate("Unknown: "+printable.ASCII(f.unknown.Error()), view.VerdictBytes)
}
