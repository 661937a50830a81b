package view

import (
	"slices"

	"github.com/plegkit/plegkit/pleg"
)

// These are exported by package health. No generator gives them.
const (
	ReasonStarved       pleg.Reason = "Starved"
	ReasonHelperStuck   pleg.Reason = "HelperStuck"
	ReasonProcessStuck  pleg.Reason = "ProcessStuck"
	ReasonFrozen        pleg.Reason = "Frozen"
	ReasonClientStopped pleg.Reason = "ClientStopped"
)

// Reasons returns every reason code of a generator, the gravest first.
func Reasons() []pleg.Reason { return slices.Concat(nodeReasons(), containerReasons()) }

// OfOneContainer reports whether the problem belongs to one container or sandbox, so that
// a report may hold several with its reason. One of the node may still name a culprit.
func OfOneContainer(problem pleg.Problem) bool {
	return slices.Contains(containerReasons(), problem.Reason)
}

func nodeReasons() []pleg.Reason {
	return []pleg.Reason{
		pleg.ReasonListStale, pleg.ReasonNoStatusAnswers,
		pleg.ReasonDiskStuck, pleg.ReasonRuntimeStuck, pleg.ReasonOverloaded,
		pleg.ReasonListBlocked, pleg.ReasonListFailing, pleg.ReasonListTooLarge, pleg.ReasonListSlow,
		pleg.ReasonBacklog, pleg.ReasonStreamLost,
	}
}

func containerReasons() []pleg.Reason {
	return []pleg.Reason{
		pleg.ReasonStatusStuck, pleg.ReasonStatusFailing, pleg.ReasonUpdateCut,
		pleg.ReasonProcessGone, pleg.ReasonShimStuck,
	}
}
