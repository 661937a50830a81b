package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/informer"
	"github.com/plegkit/plegkit/pleg"
)

const (
	killedCode = 137
	// reasonWait is how long after a kill the generator looks for a late OOMKilled.
	reasonWait = 5 * time.Second
	reasonPoll = 100 * time.Millisecond
)

// awaitReason returns a killed container once its reason is OOMKilled, or can no longer become
// that. Runtimes can set it after the exit, and one kill would then be reported twice. A handler
// may block, and kills that come together share one wait.
func awaitReason(ctx context.Context, containers *informer.Informer, c *informer.Container) *informer.Container {
	ctx, cancel := context.WithTimeout(ctx, min(reasonWait, time.Until(cmp.Or(c.FinishedAt, c.SeenAt).Add(reasonWait))))
	defer cancel()
	for c.Exit.Code == killedCode && c.Exit.Reason != informer.ReasonOOMKilled {
		latest, found := containers.Get(c.ID)
		if !found || latest.State != pleg.StateExited {
			return c
		}
		c = latest
		select {
		case <-time.After(reasonPoll):
		case <-ctx.Done():
			return c
		}
	}
	return c
}

// reporter keeps a file for each container that it has reported, which holds the verdict.
type reporter struct {
	dir string
	out io.Writer
}

// report tells of a bad exit, and again only if a late code or reason makes it graver.
func (r reporter) report(c *informer.Container) {
	verdicts := []string{"unknown exit", "crash", "OOM kill"}
	verdict := "crash"
	switch {
	case c.Exit.Reason == informer.ReasonOOMKilled:
		verdict = "OOM kill"
	case c.State != pleg.StateExited || c.Exit.Code == 0:
		return
	case !c.Exit.Known:
		verdict = "unknown exit"
	}
	file := filepath.Join(r.dir, url.QueryEscape(c.ID)+".reported")
	if before, _ := os.ReadFile(file); slices.Index(verdicts, string(before)) >= slices.Index(verdicts, verdict) {
		return
	}
	// Report first: being killed between the two then repeats a report, and loses none.
	_, _ = fmt.Fprintf(r.out, "%s: pod=%q container=%q exitCode=%d\n", verdict, c.Pod.Namespace+"/"+c.Pod.Name, c.Name, c.Exit.Code)
	if err := os.WriteFile(file, []byte(verdict), 0o600); err != nil {
		log.Print(err)
	}
}

// prune forgets the containers that have gone, once the runtime cannot replay their exits.
func (r reporter) prune(ctx context.Context, containers *informer.Informer) {
	for containers.WaitForCacheSync(ctx) == nil {
		files, _ := os.ReadDir(r.dir)
		for _, file := range files {
			id, ours := strings.CutSuffix(file.Name(), ".reported")
			_, exists := containers.Get(id)
			if info, err := file.Info(); err == nil && ours && !exists && time.Since(info.ModTime()) > time.Hour {
				_ = os.Remove(filepath.Join(r.dir, file.Name()))
			}
		}
		select {
		case <-time.After(time.Hour):
		case <-ctx.Done():
			return
		}
	}
}
