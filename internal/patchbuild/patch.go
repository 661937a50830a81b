package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// Patch is a change to one module.
type Patch struct {
	// Project names the module in messages.
	Project string
	// Module is the path of the module, to whose root the patch's paths are relative.
	Module string
	// File is the absolute path of the patch.
	File string
	// MadeFor is the release that the patch is tested on.
	MadeFor string
}

// Apply patches the tree in dir, which is of the given release, with no fuzz.
func (p Patch) Apply(ctx context.Context, dir, version string, gitFlags ...string) error {
	args := append([]string{"apply", p.File}, gitFlags...)
	_, err := Command(ctx, dir, "git", args...)
	var refusal *exec.ExitError
	if errors.As(err, &refusal) && ctx.Err() == nil {
		return fmt.Errorf("the patch does not fit %s %s; it is made for %s: %w", p.Project, version, p.MadeFor, err)
	}
	return err
}
