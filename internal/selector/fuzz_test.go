package selector_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/selector"
)

// The oracle reads a selector as Kubernetes does: it cuts the text into tokens, and then
// checks each key and value. The parser under test has no tokens.

const (
	spaces  = " \t\r\n"
	symbols = "=!(),"
	lower   = "abcdefghijklmnopqrstuvwxyz0123456789"
	mixed   = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func tokensOf(text string) (tokens []string) {
	for {
		text = strings.TrimLeft(text, spaces)
		size := strings.IndexAny(text, spaces+symbols)
		switch {
		case text == "":
			return tokens
		case size < 0:
			size = len(text)
		case strings.HasPrefix(text, "==") || strings.HasPrefix(text, "!="):
			size = len("==")
		case size == 0:
			size = 1
		}
		tokens = append(tokens, text[:size])
		text = text[size:]
	}
}

// isWord reports whether the text is of letters, with punctuation only between them.
func isWord(text, letters, punctuation string) bool {
	return text != "" && strings.Trim(text, letters+punctuation) == "" && strings.Trim(text, punctuation) == text
}

func isName(text string) bool {
	const longest = 63
	return len(text) <= longest && isWord(text, mixed, "-_.")
}

func isKey(text string) bool {
	const longestPrefix = 253
	prefix, name, found := strings.Cut(text, "/")
	if !found {
		return isName(text)
	}
	for part := range strings.SplitSeq(prefix, ".") {
		if !isWord(part, lower, "-") {
			return false
		}
	}
	return len(prefix) <= longestPrefix && isName(name)
}

// splitTokens splits at the commas outside parentheses.
func splitTokens(tokens []string) (parts [][]string) {
	var part []string
	depth := 0
	for _, token := range tokens {
		depth += strings.Count(token, "(") - strings.Count(token, ")")
		if token == "," && depth == 0 {
			parts = append(parts, part)
			part = nil
		} else {
			part = append(part, token)
		}
	}
	return append(parts, part)
}

type term struct {
	key, operator string
	values        []string
}

func termOf(tokens []string) (t term, valid bool) {
	switch {
	case len(tokens) == 0:
		return term{}, false
	case len(tokens) == 1:
		return term{key: tokens[0]}, isKey(tokens[0])
	case len(tokens) == 2 && tokens[0] == "!":
		return term{key: tokens[1], operator: "!"}, isKey(tokens[1])
	}
	t = term{key: tokens[0], operator: tokens[1]}
	rest := tokens[2:]
	var values [][]string
	switch t.operator {
	case "=", "==", "!=":
		values = [][]string{rest}
	case "in", "notin":
		if len(rest) < 2 || rest[0] != "(" || rest[len(rest)-1] != ")" {
			return term{}, false
		}
		values = splitTokens(rest[1 : len(rest)-1])
	default:
		return term{}, false
	}
	for _, value := range values {
		if len(value) > 1 || len(value) == 1 && !isName(value[0]) {
			return term{}, false
		}
		t.values = append(t.values, strings.Join(value, ""))
	}
	return t, isKey(t.key)
}

func termsOf(text string) (terms []term, valid bool) {
	tokens := tokensOf(text)
	if len(tokens) == 0 {
		return nil, true
	}
	for _, part := range splitTokens(tokens) {
		t, valid := termOf(part)
		if !valid {
			return nil, false
		}
		terms = append(terms, t)
	}
	return terms, true
}

func (t term) holds(labels map[string]string) bool {
	value, found := labels[t.key]
	switch t.operator {
	case "":
		return found
	case "!":
		return !found
	case "!=", "notin":
		return !found || !slices.Contains(t.values, value)
	default:
		return found && slices.Contains(t.values, value)
	}
}

func FuzzSelectorAgreesWithAParserOfTokens(f *testing.F) {
	for _, text := range []string{
		"", "app", "! app", "app=web", "app == web", "app!=", "app in (db, web,),!tier", "in notin(in)", "app in ()",
		"app.kubernetes.io/part-of=shop_1,\ttier != a.b-c",
		strings.Repeat("a.", 126) + "a/" + strings.Repeat("k", 63) + "=" + strings.Repeat("v", 63),
	} {
		_, err := selector.Parse(text)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		terms, valid := termsOf(text)
		parsed, err := selector.Parse(text)
		require.Equal(t, valid, err == nil, "%q: %v", text, err)

		// Labels of the selector's own words, as no others would tell its operators apart.
		labels := map[string]string{}
		compare := func() {
			want := !slices.ContainsFunc(terms, func(t term) bool { return !t.holds(labels) })
			require.Equal(t, want, parsed.Matches(labels), "%q on %v", text, labels)
		}
		compare()
		for _, term := range terms {
			for _, value := range append([]string{"", "other"}, term.values...) {
				labels[term.key] = value
				compare()
			}
			// Leave this term true, so that the next one decides.
			if !term.holds(labels) {
				delete(labels, term.key)
			}
		}
	})
}
