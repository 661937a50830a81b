package engine

import (
	"cmp"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/pleg"
)

// noticeExit gives early notice of a container's exit. The record, which is nil for a
// container that no list has shown, supplies the names that the source did not.
func (m *Machine) noticeExit(notice pleg.ExitNotice, record *records.Container) {
	if record != nil {
		notice.Pod, notice.Container = cmp.Or(notice.Pod, record.Pod.Ref), record.Ref
	}
	if notice.Time = m.step.Now; !notice.Container.Sandbox {
		m.step.Exits = append(m.step.Exits, notice)
	}
}
