package main

import (
	"errors"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/clitest"
)

func TestDoctorExitsUnknownForASetUpFault(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("these are the faults of a Unix socket")
	}
	for name, test := range map[string]struct {
		args     []string
		reason   string
		released int
	}{
		"the socket is not mounted":    {[]string{"-r", "unix://" + filepath.Join(t.TempDir(), "c.sock")}, "no socket at", exitProblem},
		"none of the usual sockets":    {nil, "no container runtime found", exitProblem},
		"a folder stands in its place": {[]string{"-r", t.TempDir()}, "/", exitProblem},
		"the config file is missing":   {[]string{"-c", "crictl.yaml"}, "config file crictl.yaml", exitUsage},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"doctor", "--quiet"}, test.args...)
			assert.Equal(t, test.released, plegctl(t, args...).code)

			s := plegctl(t, append(args, "--exit-unknown")...)
			assert.Equal(t, exitUsage, s.code)
			assert.Regexp(t, "^Unknown: "+test.reason+".*\n$", s.stdout.String())
			assert.LessOrEqual(t, len(s.firstLine()), 80)
		})
	}
}

func TestARuntimeThatIsDownIsNotUnknown(t *testing.T) {
	node := fake.New(fake.Options{})
	address := clitest.Serve(t, node)
	assert.Equal(t, exitOK, plegctl(t, "doctor", "--exit-unknown", "-r", address).code)

	node.Down()
	s := plegctl(t, "doctor", "--exit-unknown", "-r", address)
	assert.Equal(t, exitProblem, s.code)
	assert.Regexp(t, "^ListFailing: ", s.firstLine())
}

func TestStarvationAloneIsUnknown(t *testing.T) {
	starved := pleg.Problem{Reason: health.ReasonStarved, Err: errors.New("no CPU")}
	found := findings{Diagnosis: health.Diagnosis{Problems: []pleg.Problem{starved}}}
	assert.Equal(t, starved.Err, found.unknownCause())

	found.Problems = []pleg.Problem{{Reason: pleg.ReasonListFailing, Err: errors.New("broken")}, starved}
	assert.NoError(t, found.unknownCause())
}
