package health

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// Checker serves the health of one generator. It is safe for concurrent use.
type Checker struct {
	gen pleg.Generator
}

// New returns a checker for gen, which must not be nil and need not be running yet.
func New(gen pleg.Generator) *Checker {
	return &Checker{gen: gen}
}

// Healthy is the kubelet's check: true while the state is Healthy or Degraded,
// and otherwise false with the cause.
func (c *Checker) Healthy() (bool, error) {
	return c.gen.Healthy()
}

// Check is Healthy in the form that controller-runtime's healthz.Checker and
// the API server's healthz.NamedCheck take. It ignores the request.
func (c *Checker) Check(*http.Request) error {
	_, err := c.gen.Healthy()
	return err
}

// HealthzHandler answers 200 while Healthy is true and 503 otherwise. The first
// word of its plain-text body is the state, and each further line is a problem.
// With ?verbose, a blank line and lines on the runtime, the stream and the watched
// processes follow.
func (c *Checker) HealthzHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report := c.gen.Health()
		setHeaders(w, "text/plain; charset=utf-8")
		if report.Err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		body := healthzBody(report)
		if r != nil && r.URL != nil && r.URL.Query().Has("verbose") {
			body += "\n" + healthzDetails(report)
		}
		_, _ = w.Write([]byte(body)) // An error means that the client has gone.
	})
}

// healthzProblems keeps the body short: probes copy it into events.
const healthzProblems = 10

func healthzBody(report pleg.Report) string {
	var body strings.Builder
	body.WriteString(string(report.State))
	if report.Err != nil {
		body.WriteString(": " + printable.Text(report.Err.Error()))
	}
	body.WriteString("\n")
	for i, problem := range report.Problems {
		if i == healthzProblems {
			fmt.Fprintf(&body, "and %d more\n", len(report.Problems)-i)
			break
		}
		body.WriteString(view.Line(problem) + "\n")
	}
	return body.String()
}

func healthzDetails(report pleg.Report) string {
	details := "Runtime: " + view.RuntimeName(report.RuntimeName, report.RuntimeVersion) + "\nEvent stream: " + string(report.Stream.State)
	if report.Stream.Err != nil {
		details += " (" + view.Cause(report.Stream.Err) + ")"
	}
	if processes := report.Processes; processes.Enabled {
		details += fmt.Sprintf("\nProcesses: %d watched", processes.Watched)
		for _, group := range processes.Unwatched {
			details += "; " + view.Unwatched(group)
		}
	}
	return details + "\n"
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}
