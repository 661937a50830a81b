package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/demo"
	"github.com/plegkit/plegkit/cmd/plegctl/internal/feed"
	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/procwatch"
	"github.com/plegkit/plegkit/relist"
)

const (
	modeEvented = "evented"
	modeRelist  = "relist"

	processWatcherFlag = "process-watcher"

	// greetTimeout is how long watch waits to learn that the socket is not CRI's.
	greetTimeout = 2 * time.Second
	// flushTimeout is how long a stream that nobody reads may delay the exit.
	flushTimeout = 250 * time.Millisecond
)

// watchedRuntime is a client, or the demo's node.
type watchedRuntime interface {
	pleg.EventRuntime
	informer.ProcessReader
}

type watchCommand struct {
	system
	target *target
	mode   *choice
	output *choice
	pods   podFlags
	listen string
	debug  bool
	// processWatcher is by default on in the evented mode only.
	processWatcher     bool
	disableStreamLease bool
}

func newWatchCommand(sys system, target *target) *cobra.Command {
	w := &watchCommand{system: sys, target: target}
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print pod lifecycle events until interrupted",
		Long: `Print pod lifecycle events until interrupted, beginning with what is on the node
now. The table also shows each change of health. Logs go to stderr.

While watch is stopped, as by Ctrl-Z, SIGSTOP or a debugger, its unread event
stream can hold up containerd's pods for up to a minute. --mode relist opens
no stream.`,
		Example: "  plegctl watch --demo\n  sudo plegctl watch -n shop -l app=web\n  sudo plegctl watch -o json --listen 127.0.0.1:9464",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed(processWatcherFlag) {
				w.processWatcher = w.mode.value == modeEvented
			}
			return w.run(cmd.Context())
		},
	}
	w.mode = addChoice(cmd, "mode", "", "follow the event stream, or only poll", modeEvented, modeRelist)
	w.output = addOutputFlag(cmd)
	w.pods.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&w.listen, "listen", "", "serve /healthz, /readyz, /metrics and /debug/pleg at this `host:port`, with no authentication")
	cmd.Flags().BoolVar(&w.processWatcher, processWatcherFlag, false,
		"also hear of exits from the Linux kernel (default true with --mode evented; turn it off with =false)")
	cmd.Flags().BoolVar(&w.disableStreamLease, "disable-stream-lease", false,
		"hold one event stream for good: containerd logs no error for each lease, but can hang for as long as watch is stopped")
	cmd.Flags().BoolVarP(&w.debug, "debug", "D", false, "log every list and transition")
	return cmd
}

func (w *watchCommand) run(ctx context.Context) error {
	if err := w.target.validate(); err != nil {
		return err
	}
	if err := validateListen(w.listen); err != nil {
		return err
	}
	filter, err := w.pods.filter()
	if err != nil {
		return err
	}
	logs := newLogWriter(w.stderr)
	defer logs.close()
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, newLogger(logs, w.debug)))
	defer cancel()

	runtime, closeRuntime, err := w.open(ctx)
	if err != nil {
		return err
	}
	defer closeRuntime()
	gen, err := w.newGenerator(runtime)
	if err != nil {
		return err
	}
	adviseOnSharedStream(ctx, gen)
	options := feed.Options{Filter: filter}
	// The table has no PIDs, so it spares the runtime the calls.
	if w.output.value == outputJSON {
		options.Processes = runtime
	}
	lines, err := feed.New(ctx, gen, options)
	if err != nil {
		return err
	}
	if w.listen != "" {
		stop, err := serve(ctx, w.listen, gen, lines.Check)
		if err != nil {
			return err
		}
		defer stop()
	}

	// Printing has a goroutine of its own, which a blocked stdout may keep for good.
	printAll := w.printer(ctx, gen, lines)
	printed := make(chan error, 1)
	go func() {
		printed <- printAll()
		cancel()
	}()
	if err := gen.Run(ctx); err != nil {
		return err
	}
	select {
	case err := <-printed:
		return outputError(err)
	case <-time.After(flushTimeout):
		return nil
	}
}

func (w *watchCommand) open(ctx context.Context) (runtime watchedRuntime, closeRuntime func(), err error) {
	if w.target.demo {
		node := demo.New()
		go node.Play(ctx)
		return node, func() {}, nil
	}
	client, found, err := w.target.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := found.Greet(ctx, greetTimeout); err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, func() { client.Close() }, nil
}

func (w *watchCommand) newGenerator(runtime pleg.EventRuntime) (pleg.Generator, error) {
	options := pleg.Options{AllowSharedStream: w.target.allowSharedStream, DisableStreamLease: w.disableStreamLease}
	// The demo's containers have no processes.
	if w.processWatcher && !w.target.demo {
		var err error
		if options.ProcessWatcher, err = procwatch.New(procwatch.Options{}); err != nil {
			return nil, err
		}
	}
	if w.mode.value == modeRelist {
		return relist.New(runtime, options)
	}
	return evented.New(runtime, options)
}

// adviseOnSharedStream adds the flag's name, once, to the generator's own log of why it polls.
func adviseOnSharedStream(ctx context.Context, gen pleg.Generator) {
	var once sync.Once
	gen.Observe(ctx, pleg.Observer{StreamChanged: func(stream pleg.StreamReport) {
		if !errors.Is(stream.Err, pleg.ErrStreamShared) {
			return
		}
		advice := "If nothing else on this node subscribes to the shared event stream, pass --allow-shared-stream"
		if errors.Is(stream.Err, extras.ErrLeavingCanPanic) {
			advice = "To open the event stream and risk that panic, pass --allow-shared-stream"
		}
		once.Do(func() { klog.FromContext(ctx).Info(advice) })
	}})
}

// printer returns the function that prints until the generator stops.
func (w *watchCommand) printer(ctx context.Context, gen pleg.Generator, lines *feed.Feed) func() error {
	if w.output.value == outputJSON {
		return func() error {
			return lines.Run(ctx, func(line feed.Line) error { return view.WriteJSONLine(w.stdout, line) })
		}
	}
	reports := health.New(gen).Watch(ctx)
	return func() error { return printTable(ctx, w.stdout, lines, reports) }
}
