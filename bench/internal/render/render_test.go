package render

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/bench/internal/result"
)

func sampleRun() *result.Run {
	run := &result.Run{
		Runtime: "a <runtime> & co", Pods: 250,
		Sides: []result.Side{{Name: "old", Baseline: true}, {Name: "new"}, {Name: "broken"}},
	}
	slow := result.Metric{Key: result.SlowTime, Title: "Slow", Unit: result.Seconds}
	for _, seconds := range []float64{0.4, 0.5, 1.2} {
		run.Add("slow", slow, "old", result.Value{Number: 15, MoreThan: true})
		run.Add("slow", slow, "new", result.Value{Number: seconds})
	}
	run.Judge()
	return run
}

func TestMarkdownShowsSpreadBoundsAndVerdicts(t *testing.T) {
	markdown := Markdown(sampleRun())
	assert.Contains(t, markdown, "| Measure | old | new | broken |\n|---|---|---|---|\n| Slow | more than 15 s | 500 ms (400–1,200) | – |\n")
	assert.Contains(t, markdown, "| ≥ 20× | unknown | more than 30× met | – |\n")
}

func TestTheOutputOpensWithTheSummary(t *testing.T) {
	assert.Equal(t, []string{
		"| Measure | Better baseline | Own | Target | Result |",
		"|---|---|---|---|---|",
		"| Slow runtime, pods found at start | more than 15 s (old) | 500 ms (new) | 20× less | more than 30× met |",
		"",
	}, strings.Split(Markdown(sampleRun()), "\n")[:4])
	assert.Regexp(t, `^Measure +Better baseline +Own +Target +Result\nSlow runtime`, Text(sampleRun()))
}

func TestChartsAreWellFormedAndOnlyOfWhatWasMeasured(t *testing.T) {
	charts := Charts(sampleRun())
	require.Len(t, charts, 1)

	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Class string  `xml:"class,attr"`
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(charts["summary.svg"]), &svg))
	assert.Subset(t, svg.Texts, []string{"Slow", "more than 15 s", "500 ms", "not measured"})
	require.Len(t, svg.Rects, 3)
	assert.InEpsilon(t, 30, svg.Rects[1].Width/svg.Rects[2].Width, 0.02, "bars are to scale")
}
