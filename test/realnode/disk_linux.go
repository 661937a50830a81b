package realnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/internal/procfs"
)

// These are in linux/fs.h and linux/major.h.
const (
	ioctlFreeze = 0xC0045877
	ioctlThaw   = 0xC0045878
	loopMajor   = 7
)

// Inside returns the path by which this process reaches a path of the node's.
func (n *Node) Inside(path string) string {
	return filepath.Join(procfs.Default.Path(n.initPID, "root"), path)
}

// FreezeDisk makes every write to containerd's root wait. It needs [Options.OwnDisk].
// containerd cannot be killed until the fault is mended.
func (n *Node) FreezeDisk() (Mend, error) { return n.freeze(n.RootDir()) }

// FreezeStatus makes containerd's writes of these containers' statuses wait. Each
// holds that container's lock meanwhile. It works once on a node.
func (n *Node) FreezeStatus(ctx context.Context, containerIDs ...string) (Mend, error) {
	const script = `disk=$1 containers=$2; shift 2
for id; do cp -a "$containers/$id" "$disk/$id"; mount --bind "$disk/$id" "$containers/$id"; done`
	disk := n.path("spare")
	if err := n.mountDisk(ctx, disk, "16M"); err != nil {
		return nil, err
	}
	containers := filepath.Join(n.RootDir(), "io.containerd.grpc.v1.cri", "containers")
	if err := n.runScript(ctx, script, append([]string{disk, containers}, containerIDs...)...); err != nil {
		return nil, fmt.Errorf("move the statuses: %w", err)
	}
	return n.freeze(disk)
}

// freeze refuses anything but a loop device that the node has mounted, as the ioctl
// would as readily freeze the host's disk. node.sh thaws what is left frozen.
func (n *Node) freeze(mountPoint string) (Mend, error) {
	folder, err := os.Open(n.Inside(mountPoint))
	if err != nil {
		return nil, err
	}
	fd := int(folder.Fd())
	var disk, host unix.Stat_t
	if err := errors.Join(unix.Fstat(fd, &disk), unix.Stat(n.dir, &host)); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	if unix.Major(disk.Dev) != loopMajor || disk.Dev == host.Dev {
		return nil, errors.Join(fmt.Errorf("%s is not a disk of the node's own", mountPoint), folder.Close())
	}
	if err := unix.IoctlSetInt(fd, ioctlFreeze, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("freeze %s: %w", mountPoint, err), folder.Close())
	}
	return sync.OnceValue(func() error { return errors.Join(unix.IoctlSetInt(fd, ioctlThaw, 0), folder.Close()) }), nil
}
