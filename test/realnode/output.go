package realnode

import (
	"context"
	"errors"
	"os"
	"os/exec"
)

// Output runs a shell script in the node, and returns its stdout and its exit code. The error
// says that it could not be run, or has not ended.
func (n *Node) Output(ctx context.Context, script string, args ...string) (stdout string, code int, err error) {
	file, err := os.CreateTemp(n.dir, "stdout")
	if err != nil {
		return "", 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	process, err := n.Spawn("sh", append([]string{"-ec", `exec >"$0"; ` + script, file.Name()}, args...)...)
	if err != nil {
		return "", 0, err
	}
	var exit *exec.ExitError
	if err := process.Wait(ctx); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else if err != nil {
		return "", 0, err
	}
	output, err := os.ReadFile(file.Name())
	return string(output), code, err
}
