package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	imageutils "k8s.io/kubernetes/test/utils/image"
)

func runCommand(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	code = run(t.Context(), args, &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestCompare(t *testing.T) {
	pass, alone := result{Outcome: passedOutcome}, result{passedAloneOutcome, "timed out"}
	fail, skip := result{failedOutcome, "wrong\nphase"}, result{skippedOutcome, "needs v2"}
	for name, test := range map[string]struct {
		// sides holds the results of stock, relist and evented.
		sides          []results
		code           int
		stdout, stderr string
	}{
		"all pass":        {sides: []results{{"a": pass}, {"a": pass}, {"a": pass}}, stdout: `evented +1 +1 +0 +0 +0`},
		"all fail one":    {sides: []results{{"a": pass, "b": fail}, {"a": pass, "b": fail}, {"a": pass, "b": fail}}, stdout: `b\n +stock +failed: wrong phase`},
		"ours pass alone": {sides: []results{{"a": pass}, {"a": alone}, {"a": pass}}, stdout: `relist +passed alone: timed out`},
		"ours fail":       {sides: []results{{"a": pass}, {"a": pass}, {"a": fail}}, code: 1, stderr: "not under evented: a"},
		"ours skip":       {sides: []results{{"a": alone}, {"a": skip}, {"a": pass}}, code: 1, stderr: "not under relist: a"},
		"other specs":     {sides: []results{{"a": pass}, {"a": pass, "b": fail}, {"a": pass}}, code: 1, stderr: "stock and relist did not run the same specs"},
		"nothing passes":  {sides: []results{{"a": fail}, {"a": fail}, {"a": fail}}, code: 1, stderr: "nothing to compare"},
		"a side missing":  {sides: []results{{"a": pass}, {"a": pass}}, code: 1, stderr: "no results for evented"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for i, r := range test.sides {
				require.NoError(t, r.write(resultsFile(dir, sides[i])))
			}
			code, stdout, stderr := runCommand(t, "-out", dir, "compare")
			assert.Equal(t, test.code, code, stderr)
			assert.Regexp(t, test.stdout, stdout)
			assert.Contains(t, stderr, test.stderr)
		})
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"run":          "unexpected arguments",
		"run off":      `unknown side "off"`,
		"compare more": "unexpected arguments",
		"-procs 0":     "-procs is 0",
		"-focus (":     "-focus: ",
	} {
		code, _, stderr := runCommand(t, strings.Fields(args)...)
		assert.Equal(t, 2, code, args)
		assert.Contains(t, stderr, want)
	}
}

func TestParseReport(t *testing.T) {
	parsed, err := parseReport([]byte(`[{"SpecReports": [
		{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
		{"LeafNodeType": "It", "ContainerHierarchyTexts": ["Pods", ""], "LeafNodeText": "run", "State": "passed"},
		{"LeafNodeType": "It", "LeafNodeText": "filtered", "State": "skipped"},
		{"LeafNodeType": "It", "LeafNodeText": "declines", "State": "skipped", "Failure": {"Message": "needs v2"}},
		{"LeafNodeType": "It", "LeafNodeText": "next", "State": "skipped", "Failure": {"Message": "as ` + afterAFailure + `"}},
		{"LeafNodeType": "It", "LeafNodeText": "twin", "State": "timedout", "Failure": {"Message": "late"}},
		{"LeafNodeType": "It", "LeafNodeText": "twin", "State": "passed"}]}]`))
	require.NoError(t, err)
	assert.Equal(t, results{
		"Pods run": {passedOutcome, ""}, "declines": {skippedOutcome, "needs v2"},
		"next": {failedOutcome, "as " + afterAFailure}, "twin": {failedOutcome, "late"},
	}, parsed)

	for report, want := range map[string]string{
		`[{"SpecialSuiteFailureReasons": ["Suite Timeout Elapsed"]}]`:             "Suite Timeout Elapsed",
		`[{"SpecReports": [{"LeafNodeType": "BeforeSuite", "State": "failed"}]}]`: "BeforeSuite failed",
		`[{"SpecReports": [{"LeafNodeType": "It", "State": "skipped"}]}]`:         "no spec ran",
		`[{`: "parse Ginkgo's report",
	} {
		_, err := parseReport([]byte(report))
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyAPassAloneClearsAFailure(t *testing.T) {
	first := result{failedOutcome, "first"}
	all := results{"slow": first, "wrong": first, "absent": first, "fine": {Outcome: passedOutcome}}
	all.addRerun(results{"slow": {Outcome: passedOutcome}, "wrong": {failedOutcome, "second"}})
	assert.Equal(t, results{
		"slow": {passedAloneOutcome, "first"}, "wrong": {failedOutcome, "second"}, "absent": first, "fine": {Outcome: passedOutcome},
	}, all)
}

func TestTheRepoListMovesTheImagesIntoTheNode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "repos.yaml")
	require.NoError(t, writeRepoList(path))
	imageutils.Init(path)
	for _, id := range []imageutils.ImageID{imageutils.Agnhost, imageutils.AgnhostPrivate, imageutils.Pause, imageutils.InvalidRegistryImage} {
		assert.Regexp(t, "^"+registry, imageutils.GetE2EImage(id))
	}
}

func TestAnOutsidePullFailsTheRun(t *testing.T) {
	const local = `level=info msg="PullImage \"localhost/invalid/alpine:3.1\""` + "\n"
	assert.NoError(t, checkPulls([]byte(local)))
	assert.ErrorContains(t, checkPulls([]byte(local+`level=info msg="PullImage \"some/image:v1\""`)), "some/image:v1")
}
