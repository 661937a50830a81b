// Package scoreboard collects samples from several kubelets, and judges each
// kubelet's median against the first one's.
package scoreboard

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Measure is a row of the table. Less is better.
type Measure struct {
	Name     string
	Unit     string
	Decimals int
	// Limit is the greatest ratio to the baseline that meets the target, or 0 for
	// no target.
	Limit float64
}

// Sample is one reading.
type Sample struct {
	Value float64
	// MoreThan is set if the wait was given up at Value.
	MoreThan bool
}

// Board holds the samples. It is not safe for concurrent use.
type Board struct {
	sides    []string
	measures []Measure
	samples  map[cell][]Sample
}

type cell struct {
	measure Measure
	side    string
}

// New returns an empty board.
func New(baseline string, others ...string) *Board {
	return &Board{sides: append([]string{baseline}, others...), samples: map[cell][]Sample{}}
}

// Add records a sample. Rows come in the order of their first samples.
func (b *Board) Add(measure Measure, side string, sample Sample) {
	if !slices.Contains(b.measures, measure) {
		b.measures = append(b.measures, measure)
	}
	b.samples[cell{measure, side}] = append(b.samples[cell{measure, side}], sample)
}

// Markdown returns a table with each side's median, its least and greatest sample,
// and its ratio to the baseline. From four rounds on, that has its 90% interval.
func (b *Board) Markdown() string {
	header := []string{"Measure", "Samples", "Target", b.sides[0]}
	for _, side := range b.sides[1:] {
		header = append(header, side, "÷ "+b.sides[0])
	}
	rows := [][]string{header, slices.Repeat([]string{"---"}, len(header))}
	for _, measure := range b.measures {
		baseline := b.samples[cell{measure, b.sides[0]}]
		row := []string{measure.Name, fmt.Sprint(len(baseline)), measure.target(), measure.summary(baseline)}
		for _, side := range b.sides[1:] {
			samples := b.samples[cell{measure, side}]
			row = append(row, measure.summary(samples), measure.verdict(samples, baseline))
		}
		rows = append(rows, row)
	}
	var table strings.Builder
	for _, row := range rows {
		table.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	return table.String()
}

func (m Measure) target() string {
	switch {
	case m.Limit == 0:
		return "None"
	case m.Limit < 1:
		return fmt.Sprintf("%.3g× sooner", 1/m.Limit)
	default:
		return fmt.Sprintf("at most %.3g×", m.Limit)
	}
}

func (m Measure) summary(samples []Sample) string {
	if len(samples) == 0 {
		return "not measured"
	}
	text := strings.TrimSpace(m.number(median(samples)) + " " + m.Unit)
	if len(samples) > 1 {
		text += fmt.Sprintf(" (%s–%s)", m.number(slices.MinFunc(samples, byValue)), m.number(slices.MaxFunc(samples, byValue)))
	}
	return text
}

func (m Measure) number(sample Sample) string {
	text := fmt.Sprintf("%.*f", m.Decimals, sample.Value)
	if sample.MoreThan {
		return "more than " + text
	}
	return text
}

// verdict says "met" only of a ratio that is known to be within the limit.
func (m Measure) verdict(samples, baseline []Sample) string {
	if len(samples) == 0 || len(baseline) == 0 {
		return "unknown"
	}
	ours, theirs := median(samples), median(baseline)
	if theirs.Value == 0 || ours.MoreThan && theirs.MoreThan {
		return "unknown"
	}
	ratio := ours.Value / theirs.Value
	text := fmt.Sprintf("%.2f×", ratio)
	if ours.MoreThan {
		text = "more than " + text
	} else if theirs.MoreThan {
		text = "less than " + text
	} else if low, high, known := interval(samples, baseline); known {
		text += fmt.Sprintf(" (%.2f–%.2f)", low, high)
	}
	switch {
	case m.Limit == 0:
		return text
	case ratio <= m.Limit && !ours.MoreThan:
		return text + " met"
	default:
		return text + " **MISSED**"
	}
}

// interval returns the range that holds the ratio of the medians in 90 of 100 draws from the
// rounds, with replacement. Each round's two samples are drawn together, as they share its noise.
func interval(samples, baseline []Sample) (low, high float64, known bool) {
	const leastRounds, draws, tail = 4, 2000, 100
	rounds := len(samples)
	if rounds < leastRounds || rounds != len(baseline) {
		return 0, 0, false
	}
	random := rand.New(rand.NewPCG(1, 1))
	ratios := make([]float64, draws)
	ours := make([]Sample, rounds)
	theirs := make([]Sample, rounds)
	for draw := range ratios {
		for i := range rounds {
			round := random.IntN(rounds)
			ours[i] = samples[round]
			theirs[i] = baseline[round]
		}
		ratios[draw] = median(ours).Value / median(theirs).Value
	}
	slices.Sort(ratios)
	return ratios[tail], ratios[draws-1-tail], true
}

// median is only a lower bound if a sample at or below the middle is.
func median(samples []Sample) Sample {
	sorted := slices.SortedFunc(slices.Values(samples), byValue)
	low, high := (len(sorted)-1)/2, len(sorted)/2
	return Sample{
		Value:    (sorted[low].Value + sorted[high].Value) / 2,
		MoreThan: slices.ContainsFunc(sorted[:high+1], func(s Sample) bool { return s.MoreThan }),
	}
}

func byValue(a, b Sample) int { return cmp.Compare(a.Value, b.Value) }
