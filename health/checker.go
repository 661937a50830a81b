package health

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/plegkit/plegkit/internal/printable"
	"github.com/plegkit/plegkit/internal/view"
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
func (c *Checker) HealthzHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		report := c.gen.Health()
		setHeaders(w, "text/plain; charset=utf-8")
		if report.Err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte(healthzBody(report))) // An error means that the client has gone.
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

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}
