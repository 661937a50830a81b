package health

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"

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
	// goautoneg.Negotiate would choose a type whose quality is 0, which refuses it.
	quality := map[string]float64{}
	for _, clause := range goautoneg.ParseAccept(strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))) {
		quality[strings.TrimSpace(clause.Type+"/"+clause.SubType)] = clause.Q
	}
	return quality["text/html"] > quality["application/json"]
}
