package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/kubelet/test/cluster"
)

type outcome string

const (
	passedOutcome outcome = "passed"
	// passedAloneOutcome is a failure among other specs, and then a pass alone.
	passedAloneOutcome outcome = "passed alone"
	failedOutcome      outcome = "failed"
	// skippedOutcome is for a spec that began and then skipped itself.
	skippedOutcome outcome = "skipped"
)

func (o outcome) passes() bool { return o == passedOutcome || o == passedAloneOutcome }

type result struct {
	Outcome outcome `json:"outcome"`
	// Why is the message of the last failure, or of the skip.
	Why string `json:"why,omitempty"`
}

// results holds one side's specs by their full names.
type results map[string]result

// with returns the sorted names of the specs that had an outcome.
func (r results) with(o outcome) []string {
	var names []string
	for name, result := range r {
		if result.Outcome == o {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// addRerun records how the specs that had failed did when they ran alone.
func (r results) addRerun(again results) {
	for _, name := range r.with(failedOutcome) {
		switch again[name].Outcome {
		case passedOutcome:
			r[name] = result{passedAloneOutcome, r[name].Why}
		case failedOutcome:
			r[name] = again[name]
		}
	}
}

// afterAFailure is why Ginkgo skips the rest of an ordered group. Such specs count
// as failed, so that they run again too.
const afterAFailure = "an earlier spec in an ordered container failed"

// ginkgoSuite is an element of Ginkgo's JSON report.
type ginkgoSuite struct {
	SpecialSuiteFailureReasons []string
	SpecReports                []struct {
		ContainerHierarchyTexts           []string
		LeafNodeType, LeafNodeText, State string
		Failure                           struct{ Message string }
	}
}

// parseReport fails unless the suite ran to its end.
func parseReport(report []byte) (results, error) {
	var suites []ginkgoSuite
	if err := json.Unmarshal(report, &suites); err != nil {
		return nil, fmt.Errorf("parse Ginkgo's report: %w", err)
	}
	all := results{}
	for _, suite := range suites {
		if reasons := suite.SpecialSuiteFailureReasons; len(reasons) > 0 {
			return nil, fmt.Errorf("the suite did not finish: %s", strings.Join(reasons, "; "))
		}
		for _, spec := range suite.SpecReports {
			texts := slices.DeleteFunc(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), func(text string) bool { return text == "" })
			name, why := strings.Join(texts, " "), spec.Failure.Message
			switch {
			case spec.LeafNodeType != "It":
				if spec.State != "passed" {
					return nil, fmt.Errorf("%s %s: %s", spec.LeafNodeType, spec.State, why)
				}
			case spec.State == "pending", spec.State == "skipped" && why == "":
				// The filters left it out.
			case all[name].Outcome == failedOutcome:
				// Of two specs with one name, a failure counts.
			case spec.State == "passed":
				all[name] = result{Outcome: passedOutcome}
			case spec.State == "skipped" && !strings.Contains(why, afterAFailure):
				all[name] = result{skippedOutcome, why}
			default:
				all[name] = result{failedOutcome, why}
			}
		}
	}
	if len(all) == 0 {
		return nil, errors.New("no spec ran")
	}
	return all, nil
}

func resultsFile(dir string, side cluster.Variant) string {
	return filepath.Join(dir, string(side)+".json")
}

func (r results) write(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func readResults(path string) (results, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r results
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("parse %s: %w", path, err)
	}
	return r, nil
}
