package engine

import (
	"cmp"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/engine/host"
	"github.com/plegkit/plegkit/internal/engine/lists"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Inputs is all that has happened since the last step.
type Inputs struct {
	Requests []Request
	// Syncs holds the syncs that a kubelet's pod workers have begun and ended, in order.
	Syncs []Sync
	// Ranks holds the new answers of the Critical option.
	Ranks   []step.Rank
	News    signals.News
	Answers []step.Answer
	// SandboxLists holds the lists that have gone on to their second call.
	SandboxLists []SandboxList
	Lists        []lists.Result
	Watches      []processes.Result
	// PIDRequests holds the informers'.
	PIDRequests []pids.Request
	// InformerWantsPIDs is set in every step while one asks the runtime itself for them.
	InformerWantsPIDs bool
	// ResyncPeriod is set in every step while one wants each running container read that often.
	ResyncPeriod time.Duration
	// OnThisHost is set in every step once the runtime is known to be a real one.
	OnThisHost  bool
	Examination *host.Result
}

// Request is what users have asked of one pod.
type Request struct {
	PodUID    string
	Relist    bool
	Reinspect bool
	// ReaderWaits is set when a reader needs a list that begins after NewerThan.
	ReaderWaits bool
	NewerThan   time.Time
}

// Sync is the beginning or the end of a pod's sync.
type Sync struct {
	PodUID string
	Begins bool
}

// SandboxList is the answer to a list's first call.
type SandboxList struct {
	ID        step.CallID
	Sandboxes []*runtimeapi.PodSandbox
}

// take hands each input to its owner.
func (m *Machine) take(in *Inputs) {
	m.pids.SetWanted(m.config.ProcessWatcher != nil || in.InformerWantsPIDs)
	for _, rank := range in.Ranks {
		m.inspections.TakeRank(rank)
	}
	for _, sync := range in.Syncs {
		m.inspections.SetSyncing(sync.PodUID, sync.Begins)
	}
	// Requests come before lists, so that no list proves a pod fresh whose
	// reinspection was asked for before that list began.
	for _, request := range in.Requests {
		m.inspections.Request(request.PodUID, request.Reinspect)
		m.lists.Request(request.PodUID, request.Relist || request.Reinspect, request.ReaderWaits, request.NewerThan)
	}
	m.takeNews(&in.News)
	for i := range in.Answers {
		m.dispatcher.Take(&in.Answers[i])
	}
	for _, list := range in.SandboxLists {
		m.takeSandboxList(list)
	}
	for i := range in.Lists {
		m.takeList(&in.Lists[i])
	}
	for _, result := range in.Watches {
		m.processes.Take(result)
	}
	for _, request := range in.PIDRequests {
		m.pids.Request(request)
	}
	if in.Examination != nil {
		m.host.Take(in.Examination)
	}
}

func (m *Machine) takeNews(news *signals.News) {
	m.signals.Take(news)
	for _, signal := range news.Signals {
		m.takeSignal(signal)
	}
	if news.Ended != nil && !reply.StreamUnsupported(news.Ended, false) {
		m.version.Expire()
	}
}

func (m *Machine) takeSignal(signal signals.Signal) {
	id := signal.ContainerID
	record := m.records.Find(id)
	if signal.Notice != nil {
		m.noticeExit(*signal.Notice, record)
	}
	switch gone := signal.Kinds&signals.Deleted != 0; {
	case signal.Source == signals.FromKernel:
		m.processes.Exited(id, signal.Notice.Exit)
		m.chase.Expect(id, pleg.StateExited)
	case record == nil:
		m.lists.Expect(signal.PodUID, id, gone)
	case gone:
		m.lists.Expect(record.Pod.Ref.UID, id, gone)
	default:
		m.inspections.Signal(record, signal.Kinds.ShownBy)
		m.chase.Expect(id, signal.Kinds.LatestState())
	}
}

func (m *Machine) takeSandboxList(list SandboxList) {
	m.lists.SandboxesListed(list.ID)
	m.version.AskIfDue()
	if m.lists.Status().LastGood.IsZero() {
		m.survey.SetSandboxes(list.Sandboxes)
	}
}

func (m *Machine) takeList(result *lists.Result) {
	if result.Err != nil {
		m.version.Expire()
	}
	listing := m.lists.Listing(result)
	if listing == nil {
		return
	}
	m.survey.SetSandboxes(nil)
	changes := m.records.Apply(listing)
	m.inspections.Apply(changes)
	for _, record := range changes.Changed {
		if record.State == pleg.StateExited {
			m.noticeExit(pleg.ExitNotice{Source: pleg.ExitSeenByList}, record)
		}
		// The first list finds what was there before the stream.
		if !listing.First && m.streamAnnounces(record) {
			m.signals.ListFound(record.Ref.ID, record.State)
		}
	}
	if listing.PodUID == "" {
		m.signals.NodeListed(listing.Start)
	}
	runtimeWasDown := m.lists.Status().Failure.Reason == pleg.ReasonListFailing
	m.lists.Applied(changes)
	if runtimeWasDown {
		m.inspections.RetryFailures()
	}
}

// streamAnnounces reports whether a working stream would tell of the record's change.
func (m *Machine) streamAnnounces(record *records.Container) bool {
	if !m.version.Traits().SilentPodRemoval || record.State != fanout.Absent {
		return true
	}
	return !record.Ref.Sandbox && m.records.Find(record.ListedContainer.GetPodSandboxId()) != nil
}

// noticeExit gives early notice of a container's exit. The record, which is nil for a
// container that no list has shown, supplies the names that the source did not.
func (m *Machine) noticeExit(notice pleg.ExitNotice, record *records.Container) {
	notice.Time = m.step.Now
	if notice.Status != nil {
		notice.Exit = m.version.Traits().ExitOf(notice.Status)
	}
	if record != nil {
		notice.Pod = cmp.Or(notice.Pod, record.Pod.Ref)
		notice.Container = record.Ref
	}
	if !notice.Container.Sandbox {
		m.step.Exits = append(m.step.Exits, notice)
	}
}
