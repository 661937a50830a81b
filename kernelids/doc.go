// Package kernelids lets an informer find containers by the numbers that an eBPF program
// has: the id of a cgroup, and the inode of a mount or PID namespace. No runtime tells
// those, so it reads them on a Linux host.
//
//	cgroups, err := kernelids.WatchCgroups(ctx, kernelids.Options{})
//	containers, err := informer.New(gen, informer.Options{
//		Cgroups:   cgroups,
//		Processes: kernelids.WithNamespaces(client),
//	})
package kernelids
