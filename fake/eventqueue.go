package fake

import (
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// eventQueue is the buffer of a runtime whose subscribers share one stream. The
// real one is a channel, from which each subscriber's handler receives in turn.
type eventQueue struct {
	limit   int
	waiting []*runtimeapi.ContainerEventResponse
	// handlers are in the order of their turns.
	handlers []*streamHandler
}

// streamHandler is the runtime's end of one subscription.
type streamHandler struct {
	// stream is nil once the subscriber has left, which a handler finds out only
	// when it fails to send the next event.
	stream *stream
	// sent stands for gRPC's buffers.
	sent []*runtimeapi.ContainerEventResponse
}

func (h *streamHandler) hasRoom() bool { return len(h.sent) < eventSlots }

func (q *eventQueue) add(event *runtimeapi.ContainerEventResponse) {
	if len(q.waiting) < q.limit {
		q.waiting = append(q.waiting, event)
		q.deal()
	}
}

// deal gives each waiting event to the first handler that has room, which then
// goes to the back of the line.
func (q *eventQueue) deal() {
	for len(q.waiting) > 0 {
		turn := slices.IndexFunc(q.handlers, (*streamHandler).hasRoom)
		if turn < 0 {
			return
		}
		handler := q.handlers[turn]
		event := shift(&q.waiting)
		q.handlers = without(q.handlers, handler)
		if handler.stream != nil {
			handler.sent = append(handler.sent, event)
			q.handlers = append(q.handlers, handler)
		}
	}
}

func (q *eventQueue) subscribe(s *stream) {
	q.handlers = append(q.handlers, &streamHandler{stream: s})
	q.deal()
}

func (q *eventQueue) unsubscribe(s *stream, departed bool) {
	handler := q.handlerOf(s)
	// A handler with no room is in the middle of a send, and so finds out at once.
	if departed && handler.hasRoom() {
		handler.stream = nil
		handler.sent = nil
		return
	}
	q.handlers = without(q.handlers, handler)
}

func (q *eventQueue) take(s *stream) *runtimeapi.ContainerEventResponse {
	handler := q.handlerOf(s)
	if len(handler.sent) == 0 {
		return nil
	}
	event := shift(&handler.sent)
	q.deal()
	return event
}

func (q *eventQueue) congested() bool { return false }

func (q *eventQueue) handlerOf(s *stream) *streamHandler {
	return q.handlers[slices.IndexFunc(q.handlers, func(h *streamHandler) bool { return h.stream == s })]
}

// shift removes the first event and returns it.
func shift(queue *[]*runtimeapi.ContainerEventResponse) *runtimeapi.ContainerEventResponse {
	event := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	return event
}
