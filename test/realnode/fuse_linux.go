package realnode

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"
)

// These are the parts of the protocol in linux/fuse.h that a mount with no files needs.
const (
	fuseLookup      = 1
	fuseForget      = 2
	fuseGetattr     = 3
	fuseStatfs      = 17
	fuseInit        = 26
	fuseInterrupt   = 36
	fuseBatchForget = 42

	fuseMajor = 7
	// The replies below have their sizes from this version.
	fuseMinor = 22

	fuseOutHeaderSize = 16
	fuseInitSize      = 24
	fuseStatfsSize    = 80
	fuseAttrSize      = 104
	fuseAttrModeAt    = 76
	// The kernel refuses a read into less than this.
	fuseBufferSize = 1 << 16
)

// DeadMount is an empty FUSE mount that takes each look-up of a name and does not
// answer. The process that asked then waits for good, and after a kill does so in state D.
type DeadMount struct {
	// Path is the mount point in the node. The folder itself can be used as a hostPath.
	Path string

	device *os.File

	mu sync.Mutex
	// withheld holds the ids of the unanswered requests.
	withheld []uint64
	revived  bool
}

// MountDeadFUSE mounts one. Closing it, or the end of this process, frees all who wait.
func (n *Node) MountDeadFUSE(ctx context.Context) (*DeadMount, error) {
	// The runtime's poller cannot take the device before it is mounted.
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/fuse: %w", err)
	}
	unpolled := os.NewFile(uintptr(fd), "/dev/fuse")
	defer unpolled.Close()
	m := &DeadMount{Path: n.path("fuse")}
	if err := os.Mkdir(m.Path, 0o700); err != nil {
		return nil, err
	}
	mount := exec.CommandContext(ctx, "bash", n.path("node.sh"), "enter", n.dir, n.path("bin", "busybox"),
		"mount", "-t", "fuse", "-o", "fd=3,rootmode=40755,user_id=0,group_id=0,allow_other", "dead", m.Path)
	mount.ExtraFiles = []*os.File{unpolled}
	if output, err := mount.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mount FUSE: %w: %s", err, output)
	}

	polled, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(polled, true); err != nil {
		return nil, errors.Join(err, unix.Close(polled))
	}
	m.device = os.NewFile(uintptr(polled), "/dev/fuse")
	go m.serve()
	return m, nil
}

func (m *DeadMount) serve() {
	request := make([]byte, fuseBufferSize)
	for {
		if _, err := m.device.Read(request); err != nil {
			return
		}
		opcode := binary.NativeEndian.Uint32(request[4:])
		id := binary.NativeEndian.Uint64(request[8:])
		switch opcode {
		case fuseInit:
			versions := make([]byte, fuseInitSize)
			binary.NativeEndian.PutUint32(versions, fuseMajor)
			binary.NativeEndian.PutUint32(versions[4:], fuseMinor)
			m.answer(id, 0, versions)
		case fuseGetattr:
			attributes := make([]byte, fuseAttrSize)
			binary.NativeEndian.PutUint32(attributes[fuseAttrModeAt:], unix.S_IFDIR|0o755)
			m.answer(id, 0, attributes)
		case fuseStatfs:
			m.answer(id, 0, make([]byte, fuseStatfsSize))
		case fuseLookup:
			m.lookUp(id)
		case fuseForget, fuseBatchForget, fuseInterrupt: // These take no answer.
		default:
			m.answer(id, unix.ENOSYS, nil)
		}
	}
}

func (m *DeadMount) lookUp(id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.revived {
		m.answer(id, unix.ENOENT, nil)
		return
	}
	m.withheld = append(m.withheld, id)
}

func (m *DeadMount) answer(id uint64, errno unix.Errno, body []byte) {
	reply := binary.NativeEndian.AppendUint32(nil, uint32(fuseOutHeaderSize+len(body)))
	reply = binary.NativeEndian.AppendUint32(reply, uint32(-int32(errno)))
	reply = binary.NativeEndian.AppendUint64(reply, id)
	_, _ = m.device.Write(append(reply, body...)) // It fails only if nobody waits any more.
}

// Revive answers every look-up, now and from now on, that there is no such file.
func (m *DeadMount) Revive() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revived = true
	for _, id := range m.withheld {
		m.answer(id, unix.ENOENT, nil)
	}
	m.withheld = nil
}

// Close ends the server.
func (m *DeadMount) Close() error { return m.device.Close() }
