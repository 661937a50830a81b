package render

import (
	"fmt"
	"html"
	"strings"

	"github.com/plegkit/plegkit/bench/internal/result"
)

// The layout of a chart, in pixels: panels in two columns, and a bar for each side.
const (
	margin      = 20
	panelWidth  = 430
	nameWidth   = 118
	barWidth    = 170
	barHeight   = 13
	rowHeight   = 20
	panelHeader = 26
	panelGap    = 14
	chartFooter = 22
)

// A chart brings its own background, so that it reads on any page whichever
// scheme the browser prefers.
const style = `text{font:13px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.card{fill:#fff;stroke:#d1d9e0}.title{font-weight:600}.note{font-size:11px;fill:#59636e}
.baseline{fill:#9aa4af}.contender{fill:#2f81f7}.spread{stroke:#1f2328;fill:none}
@media (prefers-color-scheme:dark){text{fill:#e6edf3}.card{fill:#0d1117;stroke:#3d444d}.note{fill:#9198a1}.baseline{fill:#656c76}.spread{stroke:#e6edf3}}`

// Charts returns SVG documents by file name. One with no measures is left out.
func Charts(run *result.Run) map[string]string {
	charts := map[string]string{}
	for name, keys := range map[string][]string{
		"summary.svg": {result.IdleCPU, result.RelistAllocations, result.ExitMedian, result.StartMedian, result.SlowTime, result.HungMany},
		"faults.svg":  {result.BurstTime, result.SlowBurstTime, result.SaturatedTime, result.SaturatedCalls, result.HungOne, result.BlockedExit},
		"scale.svg": {
			result.ScaleFirstRelist + result.X1, result.ScaleFirstRelist + result.X10,
			result.ScaleCPU + result.X1, result.ScaleCPU + result.X10,
			result.ScaleHeap + result.X1, result.ScaleHeap + result.X10,
		},
	} {
		var measures []*result.Measure
		for _, key := range keys {
			if measure := run.Measure(key); measure != nil {
				measures = append(measures, measure)
			}
		}
		if len(measures) > 0 {
			charts[name] = chart(run, measures)
		}
	}
	return charts
}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y float64, class, content string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" class="%s">%s</text>`+"\n", x, y, class, html.EscapeString(content))
}

func chart(run *result.Run, measures []*result.Measure) string {
	sides := sidesWhere(run, func(side result.Side) bool { return side.Role == "" })
	panelHeight := panelHeader + len(sides)*rowHeight + panelGap
	width := 2*margin + 2*panelWidth
	height := 2*margin + (len(measures)+1)/2*panelHeight + chartFooter

	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d">`+"\n", width, height)
	fmt.Fprintf(&c, "<title>PLEGs side by side on %s</title>\n<style>%s</style>\n", html.EscapeString(run.Runtime), style)
	fmt.Fprintf(&c, `<rect class="card" x="0.5" y="0.5" width="%d" height="%d" rx="6"/>`+"\n", width-1, height-1)
	for i, measure := range measures {
		c.panel(float64(margin+i%2*panelWidth), float64(margin+i/2*panelHeight), sides, measure)
	}
	c.text(margin, float64(height-margin-15), "note", fmt.Sprintf("%s, %s pods of two containers unless stated, %s.",
		run.Runtime, result.FormatCount(run.Pods), hardware(run.Machine)))
	c.text(margin, float64(height-margin), "note", "Shorter is better. Bars are medians and lines span the rounds. Each panel has its own linear scale. An arrow means that the suite stopped waiting.")
	c.WriteString("</svg>\n")
	return c.String()
}

func (c *canvas) panel(x, y float64, sides []result.Side, measure *result.Measure) {
	c.text(x, y+13, "title", measure.Title)
	var longest float64
	for _, side := range sides {
		if series := measure.Sides[side.Name]; series != nil {
			longest = max(longest, series.Max.Number)
		}
	}
	left := x + nameWidth
	position := func(value result.Value) float64 {
		if value.Number <= 0 {
			return left + 1
		}
		return left + max(1, value.Number/longest*barWidth)
	}

	for i, side := range sides {
		top := y + panelHeader + float64(i*rowHeight)
		middle, textLine := top+barHeight/2.0, top+barHeight-2
		c.text(x, textLine, "name", side.Name)
		series := measure.Sides[side.Name]
		if series == nil {
			c.text(left, textLine, "note", "not measured")
			continue
		}

		class := "contender"
		if side.Baseline {
			class = "baseline"
		}
		end, low, high := position(series.Median), position(series.Min), position(series.Max)
		fmt.Fprintf(c, `<rect class="%s" x="%.1f" y="%.1f" width="%.1f" height="%d"/>`+"\n", class, left, top, end-left, barHeight)
		if series.Median.MoreThan {
			fmt.Fprintf(c, `<path class="%s" d="M%.1f %.1fv%dl7 %.1fz"/>`+"\n", class, end+1, top, barHeight, -barHeight/2.0)
			high += 8
		} else if high-low >= 2 {
			fmt.Fprintf(c, `<path class="spread" d="M%.1f %.1fv6m0 -3H%.1fm0 -3v6"/>`+"\n", low, middle-3, high)
		}
		c.text(high+6, textLine, "value", valueText(series.Median, measure.Unit))
	}
}
