// Package demo is the made-up node behind plegctl's --demo.
package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/fake"
)

// scriptLength is how long the script takes to come round again.
const scriptLength = 20 * time.Second

// Node is a small fake node with a web server and a database.
type Node struct {
	*fake.Runtime
	web, db *fake.Pod
	jobs    int
}

// New returns the node, at rest.
func New() *Node {
	runtime := fake.New(fake.Options{})
	runtime.Inject(fake.Match{}, fake.Fault{Delay: 2 * time.Millisecond})
	n := &Node{Runtime: runtime}
	n.web = n.addPod("web-7d9f8", "nginx")
	n.db = n.addPod("db-0", "postgres")
	return n
}

func (n *Node) addPod(name, container string) *fake.Pod {
	return n.AddPod(fake.PodSpec{Namespace: "shop", Name: name, Containers: []fake.ContainerSpec{{Name: container}}})
}

// HangDatabase has the status calls of the database's container hang.
func (n *Node) HangDatabase() (lift func()) {
	return n.db.Container("postgres").Hang()
}

// Play runs the script over and over until ctx ends.
func (n *Node) Play(ctx context.Context) {
	for ctx.Err() == nil {
		start := time.Now()
		for _, scene := range n.script() {
			select {
			case <-time.After(time.Until(start.Add(scene.at))):
				scene.play()
			case <-ctx.Done():
				return
			}
		}
	}
}

type scene struct {
	at   time.Duration
	play func()
}

// script has the database crash and its status hang, the other pods go on, and
// the database recover. Each container lives long enough for a list to see it.
func (n *Node) script() []scene {
	nginx := n.web.Container("nginx")
	postgres := n.db.Container("postgres")
	var job *fake.Pod
	var lift func()
	return []scene{
		{1500 * time.Millisecond, func() {
			n.jobs++
			job = n.addPod(fmt.Sprintf("report-%d", n.jobs), "report")
		}},
		{2500 * time.Millisecond, func() {
			lift = n.HangDatabase()
			postgres.Exit(1)
		}},
		{6 * time.Second, func() { nginx.ExitWith(fake.Exit{Code: 137, Reason: "OOMKilled"}) }},
		{7500 * time.Millisecond, func() { nginx.Restart() }},
		{8500 * time.Millisecond, func() { job.Container("report").Exit(0) }},
		{11 * time.Second, func() { lift() }},
		{12 * time.Second, func() { postgres.Restart() }},
		{16 * time.Second, func() { job.Stop() }},
		{18 * time.Second, func() { job.Remove() }},
		{scriptLength, func() {
			nginx.Remove()
			postgres.Remove()
		}},
	}
}
