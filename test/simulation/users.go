package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// users is everything that reads from the engine.
type users struct {
	// The first subscriber reads each event the moment that it is sent.
	subscribers []*subscriber
	// waker is the one whose events wake the pod workers.
	waker   *subscriber
	readers []*reader
	// retired is set when the workers are to leave their pods alone.
	retired bool
	ended   context.Context
}

type subscriber struct {
	name         string
	subscription *fanout.Subscription
	stalled      bool
	// told is the stage of each container by this subscriber's events.
	told map[string]stage
}

// reader is a call of GetNewerThan or WaitNewerThan that has not returned.
type reader struct {
	pod     *pod
	t       time.Time
	patient bool
	done    func(*pleg.PodStatus, error)
}

func (s *sim) startUsers() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	s.users.ended = ended
	prompt := s.subscribe("prompt")
	slow := s.subscribe("slow")
	s.users.waker = pick(s, []*subscriber{prompt, slow})
	slow.stalled = true
	s.often(pick(s, []time.Duration{2 * time.Second, 20 * time.Second}), func() { s.read(slow, s.rand.IntN(8)) })
	s.after(activeFor, func() {
		slow.stalled = false
		s.drain()
	})
	s.after(s.upTo(activeFor), func() {
		s.subscribe("late")
		s.drain()
	})

	s.often(pick(s, []time.Duration{time.Second, 10 * time.Second}), func() {
		pod := pick(s, s.node.pods)
		switch s.rand.IntN(4) {
		case 0:
			s.log(pod.uid, "relist requested")
			s.request(engine.Request{PodUID: pod.uid, Relist: true})
		case 1:
			s.log(pod.uid, "reinspection requested")
			pod.reinspections = append(pod.reinspections, s.moment())
			s.request(engine.Request{PodUID: pod.uid, Relist: true, Reinspect: true})
		default:
			t := s.now.Add(-s.upTo(pick(s, []time.Duration{time.Millisecond, 3 * time.Second})))
			s.startReader(&reader{pod: pod, t: t, patient: s.chance(0.3), done: func(*pleg.PodStatus, error) {}})
		}
	})
}

func (s *sim) subscribe(name string) *subscriber {
	added := &subscriber{name: name, subscription: s.hub.Subscribe(s.now), told: map[string]stage{}}
	s.users.subscribers = append(s.users.subscribers, added)
	return added
}

func (s *sim) drain() {
	for _, subscriber := range s.users.subscribers {
		for !subscriber.stalled && s.read(subscriber, 1) {
		}
	}
}

// read takes up to count events, and returns false if there were fewer.
func (s *sim) read(subscriber *subscriber, count int) bool {
	for range count {
		event, ok := subscriber.subscription.Peek()
		if !ok {
			return false
		}
		subscriber.subscription.Pop()
		s.log(event.Pod.UID, "%s subscriber gets %s %s", subscriber.name, event.Type, event.Container.ID)
		s.checkEvent(subscriber, event)
		// Like the kubelet, workers do not wake for a removal.
		if worker := s.podByUID(event.Pod.UID).worker; worker != nil && subscriber == s.users.waker && event.Type != pleg.ContainerRemoved {
			s.wakeWorker(worker)
		}
	}
	return true
}

func (s *sim) podByUID(uid string) *pod { return s.node.byUID[uid] }

// startReader lets a moment pass first, as a real reader's timer would.
func (s *sim) startReader(r *reader) {
	s.after(time.Nanosecond, func() {
		s.log(r.pod.uid, "a reader wants a status newer than %v", r.t.Sub(s.start))
		if !s.poll(r) {
			s.tally["waiting readers"]++
			s.users.readers = append(s.users.readers, r)
			s.expectReaderAnswered(r)
		}
	})
}

func (s *sim) dropReader(r *reader) {
	s.users.readers = slices.DeleteFunc(s.users.readers, func(other *reader) bool { return other == r })
}

// poll is one turn of the reader's wait: with a context that has ended, the
// cache either answers or asks the engine for a list.
func (s *sim) poll(r *reader) bool {
	get := s.cache.GetNewerThan
	if r.patient {
		get = s.cache.WaitNewerThan
	}
	status, err := get(s.users.ended, r.pod.uid, r.t)
	if errors.Is(err, context.Canceled) {
		return false
	}
	s.log(r.pod.uid, "the reader of %v returns: error %v", r.t.Sub(s.start), err)
	s.checkRead(r, status, err)
	r.done(status, err)
	return true
}

// wakeReaders polls just the readers that the real cache would wake.
func (s *sim) wakeReaders(woken func(podUID string) bool) {
	s.users.readers = slices.DeleteFunc(s.users.readers, func(r *reader) bool { return woken(r.pod.uid) && s.poll(r) })
}

// watchedCache and sendEvents let users in after each single write, as threads would be.
type watchedCache struct{ sim *sim }

func (c watchedCache) Set(podUID string, entry cache.Entry) {
	c.sim.writer.Set(podUID, entry)
	c.sim.checkCached(c.sim.podByUID(podUID))
	c.sim.wakeReaders(func(uid string) bool { return uid == podUID })
}

func (c watchedCache) Delete(podUID string) {
	c.sim.writer.Delete(podUID)
	c.sim.checkCached(c.sim.podByUID(podUID))
	c.sim.wakeReaders(func(uid string) bool { return uid == podUID })
}

func (c watchedCache) Refresh(podUIDs []string, t time.Time) {
	c.sim.writer.Refresh(podUIDs, t)
	c.sim.wakeReaders(func(uid string) bool { return slices.Contains(podUIDs, uid) })
}

func (c watchedCache) RefreshAbsent(t time.Time) {
	c.sim.writer.RefreshAbsent(t)
	c.sim.wakeReaders(func(uid string) bool {
		status, _ := c.sim.cache.Get(uid)
		return status.ListedAt.IsZero()
	})
}

func (s *sim) sendEvents(update fanout.Update, events []pleg.Event) {
	s.hub.Publish(update, events)
	s.drain()
	s.checkBacklogs()
}
