package kernelids

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"
)

// maxRemoved is how many removed cgroups are remembered. The kernel gives no id out twice.
const maxRemoved = 16384

// Options configures [WatchCgroups]. The zero value works on a host.
type Options struct {
	// Root is where the host's cgroup v2 hierarchy is mounted. The default is
	// /sys/fs/cgroup or, beside cgroup v1, /sys/fs/cgroup/unified.
	Root string
}

// Cgroups knows the path of each cgroup by its id. It is an [informer.CgroupIndex].
type Cgroups struct {
	root    string
	watcher *fsnotify.Watcher
	// ids holds the cgroups that exist, by path. It belongs to the goroutine that follows them.
	ids map[string]uint64
	// removed holds the ids of the others, the oldest first.
	removed []uint64

	mu    sync.RWMutex
	paths map[uint64]string
}

// WatchCgroups reads the cgroups that exist, and follows them until ctx ends. It hears of each
// as it is made, since that of a container which exits at once is gone before any status
// shows the container. It needs Linux 5.5, and takes one inotify watch for each cgroup.
func WatchCgroups(ctx context.Context, options Options) (*Cgroups, error) {
	root, err := findRoot(options.Root)
	if err != nil {
		return nil, err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch the cgroups: %w", err)
	}
	c := &Cgroups{root: root, watcher: watcher, ids: map[string]uint64{}, paths: map[uint64]string{}}
	if err := c.addTree(root); err != nil {
		return nil, errors.Join(err, watcher.Close())
	}
	go c.follow(ctx)
	return c, nil
}

func findRoot(given string) (string, error) {
	roots := []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}
	if given != "" {
		roots = []string{given}
	}
	var causes []error
	for _, root := range roots {
		_, err := os.Stat(filepath.Join(root, "cgroup.controllers"))
		if err == nil {
			return filepath.EvalSymlinks(root)
		}
		causes = append(causes, err)
	}
	return "", fmt.Errorf("cannot find a cgroup v2 hierarchy: %w", errors.Join(causes...))
}

// Path returns the path, below the root, of the cgroup that has or lately had this id.
func (c *Cgroups) Path(cgroupID uint64) (path string, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	path, found = c.paths[cgroupID]
	return path, found
}

func (c *Cgroups) follow(ctx context.Context) {
	defer c.watcher.Close()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case event := <-c.watcher.Events:
			err = c.take(event)
		case lost := <-c.watcher.Errors:
			err = errors.Join(lost, c.readAgain())
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Some cgroups may not be found by their ids")
		}
	}
}

func (c *Cgroups) take(event fsnotify.Event) error {
	if event.Has(fsnotify.Create) {
		return c.addTree(event.Name)
	}
	if event.Has(fsnotify.Remove) {
		c.removeIfGone(event.Name)
	}
	return nil
}

// readAgain makes up for events that were lost.
func (c *Cgroups) readAgain() error {
	for path := range c.ids {
		c.removeIfGone(path)
	}
	return c.addTree(c.root)
}

// addTree watches each folder before it reads it, so that no new child falls in between.
func (c *Cgroups) addTree(top string) error {
	var firstErr error
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = c.add(path)
		}
		if firstErr == nil && err != nil && !errors.Is(err, fs.ErrNotExist) {
			firstErr = fmt.Errorf("follow the cgroup %q: %w", path, err)
		}
		return nil // The other cgroups are still worth having.
	})
	return firstErr
}

func (c *Cgroups) add(path string) error {
	id, err := inodeOf(path)
	if err != nil || c.ids[path] == id {
		return err
	}
	c.remove(path)
	c.ids[path] = id
	c.mu.Lock()
	c.paths[id] = filepath.Join("/", path[len(c.root):])
	c.mu.Unlock()
	return c.watcher.Add(path)
}

// removeIfGone asks the kernel, as the event may be about an earlier cgroup of that path.
func (c *Cgroups) removeIfGone(path string) {
	if id, err := inodeOf(path); err != nil || id != c.ids[path] {
		c.remove(path)
	}
}

func (c *Cgroups) remove(path string) {
	id, known := c.ids[path]
	if !known {
		return
	}
	delete(c.ids, path)
	// The kernel may keep a removed cgroup's watch. If it has not, this fails.
	_ = c.watcher.Remove(path)
	c.removed = append(c.removed, id)
	if len(c.removed) > maxRemoved {
		c.mu.Lock()
		delete(c.paths, c.removed[0])
		c.mu.Unlock()
		c.removed = c.removed[1:]
	}
}
