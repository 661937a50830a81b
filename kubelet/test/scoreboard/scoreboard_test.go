package scoreboard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func exactly(values ...float64) (samples []Sample) {
	for _, value := range values {
		samples = append(samples, Sample{Value: value})
	}
	return samples
}

func TestVerdict(t *testing.T) {
	capped := Sample{Value: 20, MoreThan: true}
	for name, test := range map[string]struct {
		limit          float64
		ours, baseline []Sample
		want           string
	}{
		"at the limit":                 {1.05, exactly(105), exactly(100), "1.05× met"},
		"over it, before rounding":     {1.05, exactly(105.1), exactly(100), "1.05× **MISSED**"},
		"sooner, but not by enough":    {1 / 1.5, exactly(7), exactly(10), "0.70× **MISSED**"},
		"an outlier does not count":    {1.05, exactly(90, 1, 2), exactly(2, 2, 2), "1.00× met"},
		"an even number of samples":    {1.05, exactly(4, 1, 2, 9), exactly(6), "0.50× met"},
		"no target":                    {0, exactly(3), exactly(1), "3.00×"},
		"the baseline was capped":      {1.05, exactly(5), []Sample{capped}, "less than 0.25× met"},
		"a capped side never meets":    {1.05, []Sample{capped}, exactly(20), "more than 1.00× **MISSED**"},
		"both were capped":             {1.05, []Sample{capped}, []Sample{capped}, "unknown"},
		"a cap above the middle":       {1.05, append(exactly(1, 2), capped), exactly(2), "1.00× met"},
		"a cap that is half of a pair": {1.05, append(exactly(2), capped), exactly(11), "more than 1.00× **MISSED**"},
		"no samples":                   {1.05, nil, exactly(1), "unknown"},
		"a baseline of zero":           {1.05, exactly(1), exactly(0), "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, Measure{Limit: test.limit}.verdict(test.ours, test.baseline))
		})
	}
}

func TestMarkdown(t *testing.T) {
	job := Measure{Name: "Job", Unit: "s", Decimals: 1, Limit: 1 / 1.5}
	held := Measure{Name: "Held", Unit: "s", Limit: 1.05}
	board := New("stock", "relist")
	for _, value := range []float64{3, 1, 2} {
		board.Add(job, "relist", Sample{Value: value / 2})
		board.Add(job, "stock", Sample{Value: value})
	}
	board.Add(held, "stock", Sample{Value: 20, MoreThan: true})
	assert.Equal(t, `| Measure | Samples | Target | stock | relist | ÷ stock |
| --- | --- | --- | --- | --- | --- |
| Job | 3 | 1.5× sooner | 2.0 s (1.0–3.0) | 1.0 s (0.5–1.5) | 0.50× met |
| Held | 1 | at most 1.05× | more than 20 s | not measured | unknown |
`, board.Markdown())
}
