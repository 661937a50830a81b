package records

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// listing takes items such as "pod/id" and "pod/id:exited". An id that starts with
// "s" is a sandbox's, and one that ends in "!" is listed without its metadata.
func listing(podUID string, complete bool, items string) *Listing {
	l := &Listing{PodUID: podUID, Complete: complete}
	for item := range strings.FieldsSeq(items) {
		item, exited := strings.CutSuffix(item, ":exited")
		item, unusable := strings.CutSuffix(item, "!")
		pod, id, _ := strings.Cut(item, "/")
		labels := map[string]string{reply.PodUIDLabel: pod, reply.PodNameLabel: "of-container"}
		if strings.HasPrefix(id, "s") {
			l.Sandboxes = append(l.Sandboxes, &runtimeapi.PodSandbox{Id: id, Labels: labels, Metadata: &runtimeapi.PodSandboxMetadata{Uid: pod, Name: "of-sandbox"}})
			continue
		}
		c := &runtimeapi.Container{Id: id, Labels: labels, Image: &runtimeapi.ImageSpec{}, State: runtimeapi.ContainerState_CONTAINER_RUNNING}
		if exited {
			c.State = runtimeapi.ContainerState_CONTAINER_EXITED
		}
		if !unusable {
			c.Metadata = &runtimeapi.ContainerMetadata{Name: id}
		}
		l.Containers = append(l.Containers, c)
	}
	return l
}

func TestApply(t *testing.T) {
	const known = "a/s1 a/c1 b/c2"
	for name, test := range map[string]struct {
		next *Listing
		// listed holds the pods whose ListedAt advances.
		changed, listed string
	}{
		"no change":                             {listing("", true, known), "", "a b"},
		"an exit and a start":                   {listing("", true, "a/s1 a/c1:exited b/c2 b/c3"), "a/c1=exited b/c3=running", "a b"},
		"a pod has gone":                        {listing("", true, "a/s1 a/c1"), "b/c2=gone", "a"},
		"a pod's list speaks for no other":      {listing("a", true, "a/s1 b/c2:exited c/c4"), "a/c1=gone", "a"},
		"an incomplete listing removes nothing": {listing("", false, "a/c1:exited c/c4"), "a/c1=exited c/c4=running", ""},
		"the first of a repeated id counts":     {listing("", true, known+" a/c1:exited"), "", "a b"},
		"an unusable item is no removal":        {listing("", true, "a/s1 a/c1!:exited b/c2 b/c3!"), "", "a b"},
		"nor is one without its pod's UID":      {listing("", true, "a/s1 /c1 b/c2"), "", "a b"},
		"an item that changes pods":             {listing("", true, "a/s1 b/c1 b/c2"), "a/c1=gone b/c1=running", "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			r := New()
			r.Apply(listing("", true, known))
			test.next.Start = time.Unix(1, 0)

			changes := r.Apply(test.next)

			var changed, listed []string
			for _, c := range changes.Changed {
				changed = append(changed, c.Pod.Ref.UID+"/"+c.Ref.ID+"="+cmp.Or(string(c.State), "gone"))
			}
			for _, pod := range r.Pods() {
				if assert.Same(t, pod, r.Pod(pod.Ref.UID)); pod.ListedAt.Equal(test.next.Start) {
					listed = append(listed, pod.Ref.UID)
				}
			}
			assert.Equal(t, test.changed, strings.Join(changed, " "))
			assert.Equal(t, test.listed, strings.Join(listed, " "))
		})
	}
}

func TestItemsThatAreHandedBackAsTheyWere(t *testing.T) {
	for name, test := range map[string]struct {
		podUID string
		// again holds the places, in the first listing, of the containers that are listed again.
		again   []int
		gone    string
		running int
	}{
		"all of them":                       {"", []int{0, 1, 2}, "", 3},
		"one is missing":                    {"", []int{0, 2}, "c2", 2},
		"a repeat does not stand in for it": {"", []int{0, 0, 2}, "c2", 2},
		"nor does another pod's":            {"a", []int{0, 2}, "c2", 2},
	} {
		t.Run(name, func(t *testing.T) {
			first := listing("", true, "a/s1 a/c1 a/c2 b/c3")
			r := New()
			r.Apply(first)
			assert.Equal(t, 3, r.Census().RunningContainers)
			next := &Listing{PodUID: test.podUID, Complete: true, Sandboxes: first.Sandboxes}
			for _, place := range test.again {
				next.Containers = append(next.Containers, first.Containers[place])
			}

			var gone []string
			for _, c := range r.Apply(next).Changed {
				gone = append(gone, c.Ref.ID)
			}

			assert.Equal(t, test.gone, strings.Join(gone, " "))
			assert.Equal(t, pleg.Census{Pods: 2, RunningPods: 1, RunningContainers: test.running}, r.Census())
		})
	}
}

func TestAPodIsOrderedAndNamedAsInTheKubelet(t *testing.T) {
	l := listing("", true, "a/s1 a/s2 a/s3 a/c1 a/c2 a/c3 b/c4")
	l.Sandboxes[1].Metadata.Attempt, l.Sandboxes[2].CreatedAt, l.Containers[2].CreatedAt = 1, 1, 1
	r := New()
	r.Apply(l)

	var ids []string
	for _, c := range r.Pod("a").Containers {
		ids = append(ids, c.Ref.ID)
	}
	assert.Equal(t, []string{"c3", "c1", "c2", "s2", "s3", "s1"}, ids)
	assert.Equal(t, "of-sandbox", r.Pod("a").Ref.Name)
	assert.Equal(t, "of-container", r.Pod("b").Ref.Name)
}

func TestAmongContainersOfOneNameTheHighestAttemptComesFirst(t *testing.T) {
	l := listing("", true, "a/newest a/other a/middle a/oldest")
	for n, attempt := range []uint32{0, 0, 2, 1} {
		l.Containers[n].CreatedAt, l.Containers[n].Metadata = int64(-n), &runtimeapi.ContainerMetadata{Name: "app", Attempt: attempt}
	}
	l.Containers[1].Metadata.Name = "sidecar"
	r := New()
	r.Apply(l)

	var ids []string
	for _, c := range r.Pod("a").Containers {
		ids = append(ids, c.Ref.ID)
	}
	assert.Equal(t, []string{"middle", "other", "oldest", "newest"}, ids)
}

func TestARecordOfSeveralPodsHasNoName(t *testing.T) {
	// Each sandbox is named after its id, and container cN is in sandbox sN.
	for name, test := range map[string]struct {
		lists []string
		uid   string
		want  string
	}{
		"one pod with no UID":           {[]string{"/s1 /c1"}, "", "s1"},
		"two":                           {[]string{"/s1 /s2"}, "", ""},
		"another pod's container":       {[]string{"/s1 a/s2 /c2"}, "", ""},
		"one that takes another's turn": {[]string{"/s1", "/s2"}, "", ""},
		"one that is left":              {[]string{"/s1 /s2", "/s2"}, "", ""},
		"two with one UID":              {[]string{"a/s1 a/s2"}, "a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := New()
			for _, items := range test.lists {
				l := listing("", true, items)
				for _, sandbox := range l.Sandboxes {
					sandbox.Metadata.Name = sandbox.GetId()
				}
				for _, c := range l.Containers {
					c.PodSandboxId = "s" + c.GetId()[1:]
				}
				r.Apply(l)
			}
			assert.Equal(t, test.want, r.Pod(test.uid).Ref.Name)
			assert.Equal(t, test.want == "", r.Pod(test.uid).Mixed)
		})
	}
}

func TestFilterable(t *testing.T) {
	l := listing("", true, "labelled/s1 unlabelled/s2 /c1")
	l.Sandboxes[1].Labels = nil
	r := New()
	r.Apply(l)
	for uid, want := range map[string]bool{"labelled": true, "unlabelled": false, "": false} {
		assert.Equal(t, want, r.Pod(uid).Filterable(), "pod %q", uid)
	}
}

func TestCensus(t *testing.T) {
	r := New()
	r.Apply(listing("", true, "a/s1 a/s2 a/c1 a/c2:exited b/c3"))
	assert.Equal(t, pleg.Census{Pods: 2, RunningPods: 1, RunningContainers: 2, ExitedContainers: 1}, r.Census())
}
