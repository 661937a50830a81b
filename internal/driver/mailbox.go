package driver

import (
	"sync"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/signals"
)

// maxSignals is how many containers' signals wait for one step. Past it, the node
// is listed instead.
const maxSignals = 4096

// mailbox gathers the inputs of the machine's next step. Posting never blocks,
// and what can repeat is coalesced, so it stays small.
type mailbox struct {
	ready chan struct{}

	mu     sync.Mutex
	inputs engine.Inputs
	// requestAt and signalAt hold positions in inputs, by pod UID and container id.
	requestAt map[string]int
	signalAt  map[signalKey]int
	closed    bool

	// taken is what the machine is working on.
	taken engine.Inputs
}

type signalKey struct {
	source      signals.Source
	containerID string
}

func newMailbox() *mailbox {
	return &mailbox{ready: make(chan struct{}, 1), requestAt: map[string]int{}, signalAt: map[signalKey]int{}}
}

func (m *mailbox) post(change func(*engine.Inputs)) {
	m.mu.Lock()
	if !m.closed {
		change(&m.inputs)
	}
	m.mu.Unlock()
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

func (m *mailbox) request(request engine.Request) {
	m.post(func(in *engine.Inputs) {
		position, found := m.requestAt[request.PodUID]
		if !found {
			m.requestAt[request.PodUID] = len(in.Requests)
			in.Requests = append(in.Requests, request)
			return
		}
		merged := &in.Requests[position]
		merged.Relist = merged.Relist || request.Relist
		merged.Reinspect = merged.Reinspect || request.Reinspect
		merged.ReaderWaits = merged.ReaderWaits || request.ReaderWaits
		if request.NewerThan.After(merged.NewerThan) {
			merged.NewerThan = request.NewerThan
		}
	})
}

func (m *mailbox) signal(signal signals.Signal) {
	m.post(func(in *engine.Inputs) {
		news := &in.News
		key := signalKey{signal.Source, signal.ContainerID}
		position, found := m.signalAt[key]
		switch {
		case found:
			merged := &news.Signals[position]
			merged.Kinds |= signal.Kinds
			if merged.Notice == nil || signal.Notice != nil && signal.Notice.Status != nil {
				merged.Notice = signal.Notice
			}
			if merged.PodUID == "" {
				merged.PodUID = signal.PodUID
			}
		case len(news.Signals) == maxSignals:
			news.Overflowed = true
		default:
			m.signalAt[key] = len(news.Signals)
			news.Signals = append(news.Signals, signal)
		}
	})
}

// take empties the mailbox. The result is valid until the next take.
func (m *mailbox) take() *engine.Inputs {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.taken = m.inputs
	m.inputs = engine.Inputs{}
	clear(m.requestAt)
	clear(m.signalAt)
	return &m.taken
}

// close makes the mailbox drop what is posted, now that nobody will take it.
func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.inputs = engine.Inputs{}
	m.taken = engine.Inputs{}
}
