package side

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/bench/internal/node"
)

// Process is the suite's end of a child. It is for one goroutine.
type Process struct {
	journal

	cmd     *exec.Cmd
	encoder *gob.Encoder
	replies chan reply
}

// Launch starts a child for the named PLEG, which does not run until Start.
// The node is nil if the child is to hold its own runtime.
func Launch(ctx context.Context, name string, config Config, on node.Node) (*Process, error) {
	start, runtimeCPU := (*exec.Cmd).Start, func() time.Duration { return 0 }
	if on != nil {
		start, runtimeCPU = on.StartClient, on.CPU
	}
	if _, err := cputime.Self(); err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	stderr := &tail{}
	cmd := exec.CommandContext(ctx, executable)
	cmd.Env = append(os.Environ(), childVariable+"="+name)
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := start(cmd); err != nil {
		return nil, err
	}

	p := &Process{journal: newJournal(), cmd: cmd, encoder: gob.NewEncoder(stdin), replies: make(chan reply, 1)}
	go func() {
		readErr := p.read(stdout, runtimeCPU)
		if !errors.Is(readErr, io.EOF) {
			_ = cmd.Process.Kill()
		}
		waitErr := cmd.Wait()
		p.exitErr = fmt.Errorf("its process ended (%w): %s", errors.Join(waitErr, ignoreEOF(readErr)), bytes.TrimSpace(stderr.last))
		close(p.exited)
	}()
	// A child that is already dead is reported, with its stderr, by the first call.
	_ = p.encoder.Encode(config)
	return p, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *Process) read(stdout io.Reader, runtimeCPU func() time.Duration) error {
	decoder := gob.NewDecoder(stdout)
	for {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return err
		}
		switch {
		case m.Reply != nil:
			p.replies <- *m.Reply
		case m.Listed:
			p.addList(List{Time: time.Now(), Usage: m.Usage, RuntimeCPU: runtimeCPU()})
		default:
			p.addEvents(m.Events)
		}
	}
}

func (p *Process) call(req request) (reply, error) {
	_ = p.encoder.Encode(req) // It fails only if the child has exited, which is reported below.
	select {
	case answer := <-p.replies:
		if answer.Err != "" {
			return reply{}, errors.New(answer.Err)
		}
		return answer, nil
	case <-p.exited:
		return reply{}, p.exitErr
	}
}

// TimeStatuses times one bare status call for each container, with a pause before each.
func (p *Process) TimeStatuses(ids []string, pause time.Duration) ([]time.Duration, error) {
	answer, err := p.call(request{Op: opTimeStatuses, IDs: ids, Pause: pause})
	return answer.Durations, err
}

// Start runs the PLEG, and returns when that was.
func (p *Process) Start() (time.Time, error) {
	answer, err := p.call(request{Op: opStart})
	return answer.Time, err
}

// Usage returns what the child has used so far.
func (p *Process) Usage() (Usage, error) {
	answer, err := p.call(request{Op: opUsage})
	return answer.Usage, err
}

// Heap returns by how many bytes the live heap has grown since Start.
func (p *Process) Heap() (int64, error) {
	answer, err := p.call(request{Op: opHeap})
	return answer.Heap, err
}

// Healthy runs the PLEG's health check.
func (p *Process) Healthy() (bool, error) {
	answer, err := p.call(request{Op: opHealth})
	return answer.Healthy, err
}

// Watched returns how many processes the PLEG watches.
func (p *Process) Watched() (int, error) {
	answer, err := p.call(request{Op: opWatched})
	return answer.Watched, err
}

// InProcessIDs returns the sandboxes and containers of the child's own runtime.
func (p *Process) InProcessIDs() ([]string, error) {
	answer, err := p.call(request{Op: opInProcessIDs})
	return answer.IDs, err
}

// Close has the profiles written and kills the child: a stuck PLEG may never stop.
func (p *Process) Close() error {
	_, err := p.call(request{Op: opFinish})
	_ = p.cmd.Process.Kill()
	<-p.exited
	return err
}

// tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(data []byte) (int, error) {
	const keep = 4096
	t.last = append(t.last, data...)
	t.last = t.last[max(0, len(t.last)-keep):]
	return len(data), nil
}
