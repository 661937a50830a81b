package selector_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/selector"
)

func TestMatches(t *testing.T) {
	labels := map[string]string{"app": "web", "app.kubernetes.io/part-of": "shop_1", "empty": ""}
	for text, want := range map[string]bool{
		"": true, " ": true,
		"app": true, "tier": false, "!tier": true, "! app": false,
		"app=web": true, "app == web": true, "app=db": false, "app=": false, "empty=": true, "tier=": false,
		"app!=web": false, "app!=db": true, "tier!=db": true,
		"app in (db, web)": true, "app in(db)": false, "tier in (db)": false, "empty in ()": true,
		"app notin (db,web)": false, "app notin (db)": true, "tier notin (db)": true,
		"app.kubernetes.io/part-of=shop_1": true,
		"app in (db,web), !tier,empty":     true, "app in (db,web),tier": false,
	} {
		parsed, err := selector.Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, parsed.Matches(labels), text)
	}
}

func TestWhatIsNoSelector(t *testing.T) {
	for _, text := range []string{
		",", "app,", "=web", "app=a=b", "app=a b", "app===web", "!app=web", "app in web", "app in (a", "app in (a))",
		"app in (a b)", "app (a)", "app>1", "a/b/c", "-app", "app=\x1b[2J",
		"\v", "app=\fweb", "app\u00a0", "a..b/c", "a.-b/c",
		strings.Repeat("k", 64), "app=" + strings.Repeat("v", 64), strings.Repeat("p", 254) + "/k",
	} {
		_, err := selector.Parse(text)
		if assert.ErrorContains(t, err, "is none of key", text) {
			assert.NotContains(t, err.Error(), "\x1b")
		}
	}
}
