package metrics_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// promtoolEnv gives promtool's path, and makes its absence a failure.
const promtoolEnv = "PLEGKIT_PROMTOOL"

type panel struct {
	Title   string
	Targets []struct{ Expr string }
	// Panels are those of a collapsed row.
	Panels []panel
}

func panelQueries(t *testing.T, panels []panel) (queries []string) {
	for _, panel := range panels {
		for _, target := range panel.Targets {
			require.NotEmpty(t, target.Expr, panel.Title)
			queries = append(queries, target.Expr)
		}
		queries = append(queries, panelQueries(t, panel.Panels)...)
	}
	return queries
}

// dashboardQueries returns the queries of all panels and variables, as Grafana would send them.
func dashboardQueries(t *testing.T) []string {
	text, err := os.ReadFile("../deploy/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels     []panel
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))

	queries := panelQueries(t, dashboard.Panels)
	require.Len(t, queries, strings.Count(string(text), `"expr"`))
	values := map[string]string{"__rate_interval": "1m"}
	for _, variable := range dashboard.Templating.List {
		values[variable.Name] = ".+"
		if variable.Type == "query" {
			selector := regexp.MustCompile(`^label_values\((.+), \w+\)$`).FindStringSubmatch(variable.Query)
			require.NotNil(t, selector, variable.Query)
			queries = append(queries, selector[1])
		}
	}
	for i, query := range queries {
		queries[i] = os.Expand(query, func(name string) string {
			assert.Contains(t, values, name, "a variable of %s", query)
			return values[name]
		})
	}
	return queries
}

type rule struct {
	Record string `yaml:"record"`
	Expr   string `yaml:"expr"`
}

type ruleGroup struct {
	Name  string `yaml:"name"`
	Rules []rule `yaml:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `yaml:"groups"`
}

func alertQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../deploy/alerts.yaml")
	require.NoError(t, err)
	var file ruleFile
	require.NoError(t, yaml.Unmarshal(text, &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// parse has promtool parse queries, as the rules of a file.
func parse(t *testing.T, promtool string, queries ...string) error {
	group := ruleGroup{Name: "dashboard"}
	for i, query := range queries {
		group.Rules = append(group.Rules, rule{Record: fmt.Sprint("query", i), Expr: query})
	}
	text, err := yaml.Marshal(ruleFile{Groups: []ruleGroup{group}})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	if output, err := exec.CommandContext(t.Context(), promtool, "check", "rules", file).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func TestEveryDashboardQueryParses(t *testing.T) {
	promtool := cmp.Or(os.Getenv(promtoolEnv), "../bin/promtool")
	if _, err := os.Stat(promtool); err != nil && os.Getenv(promtoolEnv) == "" {
		t.Skip(`needs promtool: run "hack/tools.sh promtool", or set ` + promtoolEnv)
	}
	require.NoError(t, parse(t, promtool, dashboardQueries(t)...))
	assert.ErrorContains(t, parse(t, promtool, "rate(plegkit_events_total)"), "parse error")
}

// seriesLabels holds the values of each label of each series' name.
type seriesLabels map[string]map[string][]string

func exportedSeries(t *testing.T) seriesLabels {
	series := seriesLabels{"up": {}} // Prometheus's own.
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.start()
		for name, family := range r.families() {
			labels := map[string][]string{}
			for _, metric := range family.GetMetric() {
				for _, label := range metric.GetLabel() {
					labels[label.GetName()] = append(labels[label.GetName()], label.GetValue())
				}
			}
			if family.GetType() == dto.MetricType_HISTOGRAM {
				series[name+"_bucket"], series[name+"_sum"], series[name+"_count"] = labels, labels, labels
			} else {
				series[name] = labels
			}
		}
	})
	return series
}

// unknownIn returns the metrics, labels and label values of a query that do not exist.
func (s seriesLabels) unknownIn(query string) (unknown []string) {
	var (
		grouping = regexp.MustCompile(`\b(?:by|without|on|ignoring) \(([^)]*)\)`)
		// What is left of a query without these is its selectors, numbers and signs.
		syntax   = regexp.MustCompile(`\[\w+\]|\w+\(|\b(?:and|or|unless|sum|max|count|group)\b`)
		selector = regexp.MustCompile(`\b([a-zA-Z_][\w:]*)(?:\{([^}]*)\})?`)
		matcher  = regexp.MustCompile(`(\w+)[=!~]+"([^"]*)"`)
		// Prometheus adds these.
		scraped = []string{"job", "instance", "node", "le"}
	)
	labels := slices.Clone(scraped)
	for _, found := range selector.FindAllStringSubmatch(syntax.ReplaceAllString(grouping.ReplaceAllString(query, " "), " "), -1) {
		values, exists := s[found[1]]
		if !exists {
			unknown = append(unknown, found[1])
		}
		for label := range values {
			labels = append(labels, label)
		}
		for _, match := range matcher.FindAllStringSubmatch(found[2], -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				if !slices.Contains(scraped, match[1]) && !slices.Contains(values[match[1]], value) {
					unknown = append(unknown, match[1]+"="+value)
				}
			}
		}
	}
	for _, found := range grouping.FindAllStringSubmatch(query, -1) {
		for label := range strings.SplitSeq(found[1], ", ") {
			if !slices.Contains(labels, label) {
				unknown = append(unknown, label)
			}
		}
	}
	return unknown
}

func TestQueriesNameOnlyMetricsThatExist(t *testing.T) {
	series := exportedSeries(t)
	for _, query := range slices.Concat(dashboardQueries(t), alertQueries(t)) {
		assert.Empty(t, series.unknownIn(query), query)
	}
	assert.Equal(t, []string{"plegkit_events", "reason=Gone", "kind"},
		series.unknownIn(`sum by (kind) (rate(plegkit_events[1m])) or plegkit_problems{job="a", reason=~"Backlog|Gone"} > 0.5`))
}
