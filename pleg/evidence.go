package pleg

import "time"

// Evidence is what a Linux host shows of a problem. It must not be changed. Its strings come
// from processes, and may hold any byte. It has no environment, argument or mount option.
type Evidence struct {
	// Time is when the host was looked at. It is zero while the first look is under way.
	Time time.Time
	// Visible is false if no process of the pod, or of the runtime, could be seen.
	Visible bool
	// Incomplete is set if a read hung, or there was no time for it.
	Incomplete bool
	// Processes holds those that are blocked or should have ended, the likeliest cause first.
	Processes []HostProcess
	// Mounts holds the pod's network and FUSE mounts, one for each file system.
	Mounts []Mount
	// Shortage is nil unless the problem is the node's, and something is short.
	Shortage *Shortage
}

// HostProcess is a process that is blocked, or a helper of the runtime that should have ended.
type HostProcess struct {
	// PID is in the namespace of whoever looked.
	PID  int
	Name string
	Role ProcessRole
	// Verb is what a helper was told to do, such as "update" or "DEL".
	Verb string
	Age  time.Duration
	// State is empty if nothing but its own work keeps it from ending.
	State ProcessState
	// WaitsIn is the kernel function in which a blocked process sleeps, if that is told.
	WaitsIn string
	// WaitsOn is the mount that it waits for, or zero if that cannot be told. If the table of
	// mounts could not be read in time, the runtime's has only a Path, which is of a folder on it.
	WaitsOn Mount
	// WaitsForPID is a helper's last descendant, such as a hook, and WaitsFor its name. For a
	// process that is exiting, it is the one that fails to reap a child, and has no name.
	WaitsForPID int
	WaitsFor    string
	// Freezer is the file that thaws its cgroup, if that is frozen or freezing.
	Freezer string
}

// ProcessRole is what a process does on the node.
type ProcessRole string

// The roles.
const (
	RoleRuntime    ProcessRole = "runtime"
	RoleShim       ProcessRole = "shim"
	RoleOCIRuntime ProcessRole = "ociRuntime"
	RoleCNI        ProcessRole = "cni"
	RoleWorkload   ProcessRole = "workload"
	// RoleClient is a process with a connection to the runtime.
	RoleClient ProcessRole = "client"
)

// ProcessState is what keeps a process from running.
type ProcessState string

// The states.
const (
	// ProcessDiskSleep is a wait that a signal may not end.
	ProcessDiskSleep ProcessState = "D"
	ProcessStopped   ProcessState = "stopped"
	ProcessTraced    ProcessState = "traced"
	ProcessFrozen    ProcessState = "frozen"
	// ProcessExiting has begun to exit, and waits for the others in its PID namespace.
	ProcessExiting ProcessState = "exiting"
	// ProcessWaiting waits for a FUSE server, and can still be signalled.
	ProcessWaiting ProcessState = "waiting"
)

// Mount is a mounted file system.
type Mount struct {
	Type string
	// Source is its device or server, without any user name.
	Source string
	// Path is the host's for a disk or one of the kubelet's volumes, and otherwise a container's.
	Path string
}

// Resource is what a node can be short of.
type Resource string

// The resources.
const (
	ResourceCPU    Resource = "CPU"
	ResourceIO     Resource = "I/O"
	ResourceMemory Resource = "memory"
)

// Shortage says what the runtime had to wait for most while the host was watched.
type Shortage struct {
	Resource Resource
	// Stalled is the share of the time, from 0 to 1, in which some task waited for it.
	Stalled float64
	// LimitedBy is the folder of the cgroup whose CPU limit throttled the runtime, if one did.
	LimitedBy string
	// TopPods holds the pods that used the most of it, the largest first.
	TopPods []PodUsage
}

// PodUsage is one pod's use of a resource.
type PodUsage struct {
	Pod PodRef
	// Amount is in cores for CPU, bytes a second for I/O, and resident bytes for memory.
	Amount float64
}

// Incident is a problem that has ended, as it last stood.
type Incident struct {
	Problem
	Duration time.Duration
}
