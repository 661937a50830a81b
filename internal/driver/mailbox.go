package driver

import (
	"sync"

	"github.com/plegkit/plegkit/internal/engine"
)

// maxHints is how many containers' hints wait for one step. Past it, the node
// is listed instead.
const maxHints = 4096

// mailbox gathers the inputs of the machine's next step. Posting never blocks,
// and what can repeat is coalesced, so it stays small.
type mailbox struct {
	ready chan struct{}

	mu     sync.Mutex
	inputs engine.Inputs
	// requestAt and hintAt hold positions in inputs, by pod UID and container id.
	requestAt, hintAt map[string]int
	closed            bool

	// taken is what the machine is working on.
	taken engine.Inputs
}

func newMailbox() *mailbox {
	return &mailbox{ready: make(chan struct{}, 1), requestAt: map[string]int{}, hintAt: map[string]int{}}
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

func (m *mailbox) hint(hint engine.Hint) {
	m.post(func(in *engine.Inputs) {
		news := &in.Stream
		position, found := m.hintAt[hint.ContainerID]
		switch {
		case found:
			merged := &news.Hints[position]
			merged.Kinds |= hint.Kinds
			if merged.PodUID == "" {
				merged.PodUID = hint.PodUID
			}
		case len(news.Hints) == maxHints:
			news.Overflowed = true
		default:
			m.hintAt[hint.ContainerID] = len(news.Hints)
			news.Hints = append(news.Hints, hint)
		}
	})
}

// take empties the mailbox. The result is valid until the next take.
func (m *mailbox) take() *engine.Inputs {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.taken, m.inputs = m.inputs, engine.Inputs{}
	clear(m.requestAt)
	clear(m.hintAt)
	return &m.taken
}

// close makes the mailbox drop what is posted, now that nobody will take it.
func (m *mailbox) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed, m.inputs, m.taken = true, engine.Inputs{}, engine.Inputs{}
}
