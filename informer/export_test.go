package informer

// Held counts the entries in every collection but the tombstones, whose size is fixed.
func (i *Informer) Held() int {
	t, s := i.tracker, i.store
	t.mu.Lock()
	defer t.mu.Unlock()
	i.queue.mu.Lock()
	defer i.queue.mu.Unlock()
	return len(t.records) + len(t.pods) + len(t.waiting) + len(t.unlisted) + len(t.opening) + i.queue.calls.Len() +
		len(s.byID) + len(s.byPrefix.containers) + len(s.byPID.containers) + len(s.byPodUID.containers) + len(s.byPodName.containers) +
		len(t.podOfSandbox) + len(s.byIP.containers) + len(s.byMountNamespace.containers) + len(s.byPIDNamespace.containers) + len(s.removed) + len(s.removedByID)
}
