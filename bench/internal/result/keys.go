package result

// The keys of the metrics that targets and charts refer to.
const (
	RelistCPU         = "idle.relist-cpu"
	RelistAllocations = "idle.relist-allocations"
	IdleCPU           = "idle.total-cpu"
	ExitMedian        = "latency.exit-median"
	ExitP99           = "latency.exit-p99"
	StartMedian       = "latency.start-median"
	BareCall          = "latency.bare-call"
	DeathToEvent      = "latency.death-to-event"
	DeathToNotice     = "latency.death-to-notice"
	NoStreamDeath     = "no-stream.death-to-event"
	BurstTime         = "burst.time"
	SlowTime          = "slow.time"
	SlowBurstTime     = "slow-burst.time"
	SaturatedCalls    = "saturated.calls"
	SaturatedTime     = "saturated.time"
	HungNone          = "hung.none"
	HungOne           = "hung.one"
	HungMany          = "hung.many"
	BlockedExit       = "blocked.exit"
	BlockedSlowest    = "blocked.slowest-exit"
	BlockedLone       = "blocked.lone-exit"
	BlockedLoneWorst  = "blocked.slowest-lone-exit"
)

// A key of the scale or the in-process scenario is one of these, followed by a size.
const (
	ScaleFirstRelist = "scale.first-relist"
	ScaleCPU         = "scale.relist-cpu"
	ScaleAllocations = "scale.relist-allocations"
	ScaleHeap        = "scale.heap"

	InProcessFirstRelist = "in-process.first-relist"
	InProcessCPU         = "in-process.relist-cpu"
	InProcessHeap        = "in-process.heap"
)

// The sizes of those scenarios, as multiples of the run's pods.
const (
	X1   = "-x1"
	X4   = "-x4"
	X10  = "-x10"
	X100 = "-x100"
)
