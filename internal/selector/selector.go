// Package selector reads Kubernetes' label selectors, without apimachinery.
package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// These are Kubernetes' rules. A key or value that breaks them can be on no pod, so a
// selector with one would silently match nothing.
const (
	spaces        = " \t\r\n"
	longestPrefix = 253

	spacePattern    = `[` + spaces + `]`
	gapPattern      = spacePattern + `*`
	dnsLabelPattern = `[a-z0-9](?:[-a-z0-9]*[a-z0-9])?`
	// A name has at most 63 characters.
	namePattern  = `[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?`
	keyPattern   = `((?:` + dnsLabelPattern + `(?:\.` + dnsLabelPattern + `)*/)?` + namePattern + `)`
	valuePattern = gapPattern + `(?:` + namePattern + `)?` + gapPattern
)

var (
	existence = regexp.MustCompile(`^(!?)` + gapPattern + keyPattern + `$`)
	equality  = regexp.MustCompile(`^` + keyPattern + gapPattern + `(==?|!=)(` + valuePattern + `)$`)
	set       = regexp.MustCompile(`^` + keyPattern + spacePattern + `+(in|notin)` + gapPattern + `\((` + valuePattern + `(?:,` + valuePattern + `)*)\)$`)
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
	if strings.Trim(text, spaces) == "" {
		return nil, nil
	}
	var selector Selector
	for _, term := range splitTerms(text) {
		term = strings.Trim(term, spaces)
		r, ok := parseTerm(term)
		if !ok {
			return nil, fmt.Errorf("%q is none of key, !key, key=value, key!=value, key in (a,b) and key notin (a,b), or has a key or value that no label can", term)
		}
		selector = append(selector, r)
	}
	return selector, nil
}

func parseTerm(term string) (r requirement, ok bool) {
	if match := existence.FindStringSubmatch(term); match != nil {
		r = requirement{key: match[2], negated: match[1] == "!"}
		return r, prefixFits(r.key)
	}
	match := equality.FindStringSubmatch(term)
	if match == nil {
		match = set.FindStringSubmatch(term)
	}
	if match == nil {
		return requirement{}, false
	}
	r = requirement{key: match[1], negated: match[2] == "!=" || match[2] == "notin"}
	for value := range strings.SplitSeq(match[3], ",") {
		r.values = append(r.values, strings.Trim(value, spaces))
	}
	return r, prefixFits(r.key)
}

func prefixFits(key string) bool { return strings.Index(key, "/") <= longestPrefix }

// splitTerms splits at the commas outside parentheses.
func splitTerms(text string) (terms []string) {
	start := 0
	inSet := false
	for i, char := range text {
		switch {
		case char == '(' || char == ')':
			inSet = char == '('
		case char == ',' && !inSet:
			terms = append(terms, text[start:i])
			start = i + 1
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
