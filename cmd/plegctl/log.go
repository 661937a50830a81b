package main

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/plegkit/plegkit/internal/view/printable"
)

const (
	debugVerbosity = 5
	logBuffer      = 1024
)

func newLogger(out io.Writer, debug bool) klog.Logger {
	verbosity := 0
	if debug {
		verbosity = debugVerbosity
	}
	return textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(out), textlogger.Verbosity(verbosity)))
}

// logWriter takes one log entry a write. It never blocks, because the generator
// logs on its own goroutine and stderr may be a pager or a terminal after Ctrl-S.
type logWriter struct {
	entries chan string
	dropped atomic.Int64
	closing chan struct{}
	flushed chan struct{}
}

func newLogWriter(out io.Writer) *logWriter {
	w := &logWriter{entries: make(chan string, logBuffer), closing: make(chan struct{}), flushed: make(chan struct{})}
	go w.copyTo(out)
	return w
}

func (w *logWriter) Write(entry []byte) (int, error) {
	select {
	// klog prints a value that has a line break as it is, escape sequences and all.
	case w.entries <- printable.Text(strings.TrimSuffix(string(entry), "\n")):
	default:
		w.dropped.Add(1)
	}
	return len(entry), nil
}

// copyTo ignores errors: there is nowhere left to report them.
func (w *logWriter) copyTo(out io.Writer) {
	defer close(w.flushed)
	for {
		select {
		case entry := <-w.entries:
			_, _ = fmt.Fprintln(out, entry)
			if dropped := w.dropped.Swap(0); dropped > 0 {
				_, _ = fmt.Fprintf(out, "plegctl: dropped %d log entries while stderr was not read\n", dropped)
			}
		case <-w.closing:
			if len(w.entries) == 0 {
				return
			}
		}
	}
}

func (w *logWriter) close() {
	close(w.closing)
	select {
	case <-w.flushed:
	case <-time.After(flushTimeout):
	}
}
