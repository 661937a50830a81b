package health

import (
	"fmt"
	"time"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// The plot's size in the units of its SVG, which page.html repeats.
const (
	plotBars     = 60
	plotBarPitch = 15
	plotHeight   = 80
)

// plot is a bar for each recent list, the oldest first.
type plot struct {
	Bars []bar
	// Top is the duration of a bar of full height.
	Top time.Duration
}

type bar struct {
	X, Y, Height int
	// Class is "good", "failed" or "running".
	Class string
	Title string

	duration time.Duration
}

func newPlot(lists pleg.ListReport, now time.Time) plot {
	var bars []bar
	add := func(class string, start time.Time, duration time.Duration) {
		title := fmt.Sprintf("%s: %s, %s", start.UTC().Format(time.TimeOnly), view.Duration(duration), class)
		bars = append(bars, bar{Class: class, Title: title, duration: duration})
	}
	for _, list := range lists.Recent {
		if list.Err != nil {
			add("failed", list.Start, list.Duration)
		} else {
			add("good", list.Start, list.Duration)
		}
	}
	if !lists.RunningSince.IsZero() {
		add("running", lists.RunningSince, now.Sub(lists.RunningSince))
	}

	p := plot{Bars: bars[max(len(bars)-plotBars, 0):], Top: time.Millisecond}
	for _, b := range p.Bars {
		p.Top = max(p.Top, b.duration)
	}
	for i := range p.Bars {
		b := &p.Bars[i]
		// A list that failed at once must still show.
		b.Height = max(int(plotHeight*b.duration.Seconds()/p.Top.Seconds()), 2)
		b.X = i * plotBarPitch
		b.Y = plotHeight - b.Height
	}
	return p
}
