package simulation

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
)

// versions has a runtime for each row of the traits table, and the usual one several times.
// Nil is a Runtime that cannot be asked.
func versions() []*runtimeapi.VersionResponse {
	of := func(name, version string) *runtimeapi.VersionResponse {
		return &runtimeapi.VersionResponse{RuntimeName: name, RuntimeVersion: version}
	}
	usual := of("containerd", "v2.4.2")
	return []*runtimeapi.VersionResponse{
		usual, usual, usual, usual, usual, nil,
		of("containerd", "2.4.2+plegkit"), of("containerd", "v1.7.32"), of("containerd", "1.6.20"),
		of("cri-o", "1.27.0"), of("cri-o", "1.32.13"), of("cri-o", "1.35.0"), of("cri-o", "1.35.0"),
		of("docker", "28.0.0"), of("other", "1.0.0"),
	}
}

func (s *sim) drawRuntime() {
	needsLock := s.storm != nil && s.storm.weather == repeatedStalls
	for {
		s.runtime.version = pick(s, versions())
		s.runtime.traits = runtimes.Of(s.runtime.version)
		if s.runtime.traits.LockBlocksLists || !needsLock {
			break
		}
	}
	s.stream.refusal = extras.RuledOut(s.runtime.traits)
	s.tally["runs on "+s.runtimeName()]++
}

func (s *sim) runtimeName() string {
	return s.runtime.version.GetRuntimeName() + " " + s.runtime.version.GetRuntimeVersion()
}
