package health

import (
	"bytes"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/view"
)

// DebugHandler serves the whole report, with status 200 in every state. A
// client that asks for text/html, as browsers do, gets a self-contained page.
// Any other gets JSON, as does one that adds ?format=json.
//
// The report names pods and holds their IPs, and the handler authenticates
// nobody. Mount it, by convention at /debug/pleg, where only operators reach it.
func (c *Checker) DebugHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report := c.gen.Health()
		var body bytes.Buffer
		var err error
		if wantsPage(r) {
			setHeaders(w, "text/html; charset=utf-8")
			w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
			err = writePage(&body, report)
		} else {
			setHeaders(w, "application/json")
			err = view.WriteJSON(&body, newReportJSON(report))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Add("Vary", "Accept")
		_, _ = body.WriteTo(w) // An error means that the client has gone.
	})
}

func wantsPage(r *http.Request) bool {
	if r.URL.Query().Get("format") == "json" {
		return false
	}
	return preference(r, "text/html") > preference(r, "application/json")
}

// preference is the quality that the Accept header gives a type by name, or 0.
func preference(r *http.Request, mediaType string) float64 {
	for entry := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		name, params, err := mime.ParseMediaType(entry)
		if err != nil || name != mediaType {
			continue
		}
		if quality, err := strconv.ParseFloat(params["q"], 64); err == nil {
			return quality
		}
		return 1
	}
	return 0
}
