// Package selector reads Kubernetes' label selectors, without apimachinery.
package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	keyPattern   = `((?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9](?:[-\w.]*[A-Za-z0-9])?)`
	valuePattern = `\s*(?:[A-Za-z0-9](?:[-\w.]*[A-Za-z0-9])?)?\s*`
)

var (
	existence = regexp.MustCompile(`^(!?)\s*` + keyPattern + `$`)
	equality  = regexp.MustCompile(`^` + keyPattern + `\s*(==?|!=)(` + valuePattern + `)$`)
	set       = regexp.MustCompile(`^` + keyPattern + `\s+(in|notin)\s*\((` + valuePattern + `(?:,` + valuePattern + `)*)\)$`)
)

// Selector is requirements that must all hold. An empty one matches everything.
type Selector []requirement

type requirement struct {
	key string
	// values is nil if any value will do.
	values  []string
	negated bool
}

// Parse reads a selector as kubectl's --selector takes it, but for the operators < and >.
func Parse(text string) (Selector, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var selector Selector
	for _, term := range splitTerms(text) {
		term = strings.TrimSpace(term)
		if match := existence.FindStringSubmatch(term); match != nil {
			selector = append(selector, requirement{key: match[2], negated: match[1] == "!"})
			continue
		}
		match := equality.FindStringSubmatch(term)
		if match == nil {
			match = set.FindStringSubmatch(term)
		}
		if match == nil {
			return nil, fmt.Errorf("%q is none of key, !key, key=value, key!=value, key in (a,b) and key notin (a,b)", term)
		}
		values := strings.Split(match[3], ",")
		for i := range values {
			values[i] = strings.TrimSpace(values[i])
		}
		selector = append(selector, requirement{key: match[1], values: values, negated: match[2] == "!=" || match[2] == "notin"})
	}
	return selector, nil
}

// splitTerms splits at the commas outside parentheses.
func splitTerms(text string) (terms []string) {
	start, inSet := 0, false
	for i, char := range text {
		switch {
		case char == '(' || char == ')':
			inSet = char == '('
		case char == ',' && !inSet:
			terms, start = append(terms, text[start:i]), i+1
		}
	}
	return append(terms, text[start:])
}

// Matches reports whether the labels meet every requirement.
func (s Selector) Matches(labels map[string]string) bool {
	for _, r := range s {
		value, found := labels[r.key]
		if holds := found && (r.values == nil || slices.Contains(r.values, value)); holds == r.negated {
			return false
		}
	}
	return true
}
