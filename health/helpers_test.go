package health_test

import (
	"net/http"
	"net/http/httptest"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

const hostileName = "\x1b[2J\n\u202e<script>alert(1)</script>\"\xff"

var (
	containerStatus = fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus}}
	statusCalls     = fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}}
	listContainers  = fake.Match{Calls: []pleg.Call{pleg.CallListContainers}}
	eventStream     = fake.Match{Calls: []pleg.Call{pleg.CallGetContainerEvents}}
)

func reasons(problems []pleg.Problem) []pleg.Reason {
	return view.Map(problems, func(p pleg.Problem) pleg.Reason { return p.Reason })
}

func get(handler http.Handler, target, accept string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, target, nil)
	request.Header.Set("Accept", accept)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}
