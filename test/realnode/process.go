package realnode

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Process is a program that runs inside a node, and ends with it at the latest.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	err     error
}

// Spawn starts a program in the node's namespaces and cgroup, with / as its
// working directory. Its output is appended to logs/NAME.log in [Node.Dir].
func (n *Node) Spawn(path string, args ...string) (*Process, error) {
	return n.SpawnEnv(nil, path, args...)
}

// SpawnEnv is [Node.Spawn] with more environment variables, each as NAME=VALUE.
func (n *Node) SpawnEnv(env []string, path string, args ...string) (*Process, error) {
	logPath := n.path("logs", filepath.Base(path)+".log")
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command("bash", append([]string{n.path("node.sh"), "enter", n.dir, path}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = ownSession()
	cmd.Env = append(os.Environ(),
		"PATH="+strings.Join([]string{n.path("bin"), n.programs.containerdDir, os.Getenv("PATH")}, ":"),
		"HOLD_DIR="+n.path("hold"),
		"REAL_RUNC="+n.programs.runc,
		// The host's HTTP proxy cannot be reached from the node.
		"NO_PROXY=*",
	)
	cmd.Env = append(cmd.Env, env...)
	// nsenter would have to fork to change the PID namespace. Entering it here
	// makes the program our own child, which can be signalled and waited for.
	if err := inNamespace(n.initPID, "pid", cmd.Start); err != nil {
		return nil, fmt.Errorf("start %s: %w", path, err)
	}
	p := &Process{cmd: cmd, logPath: logPath, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// DialContext connects to an IP address and port in the node's network, such as
// a kubelet's on 127.0.0.1. It fits [net/http.Transport].
func (n *Node) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be resolved and dialled on other threads, outside the node.
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dial %q in the node: want an IP address and a port", address)
	}
	err = inNamespace(n.initPID, "net", func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens on a TCP address of the node's loopback, such as one with [IP], where only
// the node's programs can reach it.
func (n *Node) Listen(ctx context.Context, address string) (listener net.Listener, err error) {
	err = inNamespace(n.initPID, "net", func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
		return err
	})
	return listener, err
}

// Forward passes the connections to an address in this node on to the same in another,
// until the listener is closed.
func (n *Node) Forward(ctx context.Context, address string, to *Node) (io.Closer, error) {
	listener, err := n.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go to.splice(context.WithoutCancel(ctx), client, address)
		}
	}()
	return listener, nil
}

// splice ends when either side does, which is how the other hears of any failure.
func (n *Node) splice(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := n.DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// PID is the process's id on the host.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has already gone.
	<-p.done
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end. If it failed, the error ends with its log.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.done:
	}
	if p.err != nil {
		return fmt.Errorf("%w\n%s", p.err, p.LogTail())
	}
	return nil
}

// Await repeats check until it passes, for at most two minutes, and gives up if
// the process ends. Its error ends with the process's log.
func (p *Process) Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := poll(ctx, check); err != nil {
		return fmt.Errorf("%w\n%s", err, p.LogTail())
	}
	return nil
}

// LogPath is the file that holds the process's output.
func (p *Process) LogPath() string { return p.logPath }

// LogTail returns the last lines of the process's output.
func (p *Process) LogTail() string { return tail(p.logPath) }

func tail(path string) string {
	const keep = 40
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.SplitAfter(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "")
}

// runScript runs a shell script in the node, to its end.
func (n *Node) runScript(ctx context.Context, script string, args ...string) error {
	shell, err := n.Spawn("sh", append([]string{"-ec", script, "sh"}, args...)...)
	if err != nil {
		return err
	}
	return shell.Wait(ctx)
}
