package procwatch

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// token names a descriptor to the poller's owner.
type token uint64

// poller waits on any number of descriptors with one goroutine. Its epoll
// descriptor is itself polled by Go's runtime, so the wait takes no thread and
// no timer.
type poller struct {
	epoll int
	file  *os.File
}

// startPoller calls ready once for each descriptor that becomes readable. Each
// call has a goroutine of its own, so that none can delay another.
func startPoller(ready func(token)) (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	// os.NewFile polls only descriptors that do not block.
	nonblockErr := unix.SetNonblock(epoll, true)
	p := &poller{epoll: epoll, file: os.NewFile(uintptr(epoll), "procwatch")}
	conn, connErr := p.file.SyscallConn()
	// It also keeps quiet if the runtime could not poll one. A deadline then fails.
	if err := errors.Join(nonblockErr, connErr, p.file.SetReadDeadline(time.Time{})); err != nil {
		p.stop()
		return nil, err
	}
	go func() {
		// Read waits and calls again for as long as it gets false, and fails on stop.
		_ = conn.Read(func(uintptr) bool {
			p.drain(ready)
			return false
		})
	}()
	return p, nil
}

// drain leaves no event behind, as the runtime wakes the poller only for new ones.
func (p *poller) drain(ready func(token)) {
	var events [64]unix.EpollEvent
	for {
		count, err := unix.EpollWait(p.epoll, events[:], 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if count <= 0 {
			return
		}
		for _, event := range events[:count] {
			go ready(token(uint32(event.Pad))<<32 | token(uint32(event.Fd)))
		}
	}
}

func (p *poller) add(fd int, key token) error {
	// Fd and Pad are the two halves of the event's user data.
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(key), Pad: int32(key >> 32)}
	return unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &event)
}

func (p *poller) remove(fd int) {
	// This fails only for a descriptor that was never added.
	_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil)
}

func (p *poller) stop() {
	_ = p.file.Close()
}
