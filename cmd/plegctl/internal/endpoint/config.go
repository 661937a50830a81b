package endpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/plegkit/plegkit/internal/view/printable"
)

const (
	configKey     = "runtime-endpoint"
	configExample = `"` + configKey + `: unix:///run/containerd/containerd.sock"`
	// crictl's config has seven short lines.
	maxConfigBytes = 1 << 20
)

// readConfig returns the endpoint in a crictl config file, or "" if it has none.
func readConfig(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(content) > maxConfigBytes {
		return "", fmt.Errorf("it is over %s, so it cannot be crictl's config", printable.Size(maxConfigBytes))
	}
	text, _, err := transform.Bytes(transform.Chain(encoding.BOMOverride(transform.Nop), runes.Map(yamlRune)), content)
	if err != nil {
		return "", fmt.Errorf("it is not text: %w", err)
	}
	return parseConfig(string(text))
}

// yamlRune decodes the two characters that would fail an otherwise valid file.
func yamlRune(r rune) rune {
	switch r {
	case '\u00a0': // Text pasted from a web page has it, and YAML does not count it as white space.
		return ' '
	case unicode.ReplacementChar: // A byte in a legacy encoding. YAML accepts "?" even alone on a line.
		return '?'
	default:
		return r
	}
}

func withoutPath(err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}

func parseConfig(text string) (string, error) {
	address := ""
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return address, nil
		} else if err != nil {
			return "", syntaxError(text, err)
		}
		for _, root := range document.Content {
			if err := readSettings(root, &address); err != nil {
				return "", err
			}
		}
	}
}

func syntaxError(text string, err error) error {
	if strings.HasPrefix(strings.TrimSpace(text), "```") {
		return errors.New("it has Markdown's ``` lines around it")
	}
	return fmt.Errorf("it is not valid YAML (%s)", strings.TrimPrefix(err.Error(), "yaml: "))
}

// readSettings walks the nodes itself, so that a key that was appended a second
// time wins and does not fail the file.
func readSettings(root *yaml.Node, address *string) error {
	if root.Tag == "!!null" {
		return nil
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected a setting such as %s, with a space after the colon", root.Line, configExample)
	}
	for i := 0; i+1 < len(root.Content); i += 2 {
		key := root.Content[i]
		value := root.Content[i+1]
		switch {
		case key.Value == configKey:
			*address = ""
			if err := value.Decode(address); err != nil {
				return fmt.Errorf("line %d: expected one value, as in %s", key.Line, configExample)
			}
			*address = strings.TrimSpace(*address)
		case strings.HasSuffix(letters(key.Value), letters(configKey)):
			// Ignoring a misspelled key would silently pick some other runtime.
			return fmt.Errorf("line %d: the key %q must be spelled %q", key.Line, key.Value, configKey)
		}
	}
	return nil
}

func letters(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}
