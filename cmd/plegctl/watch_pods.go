package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/plegkit/plegkit/internal/selector"
)

// podFlags holds the flags that choose whose events watch prints.
type podFlags struct {
	namespace, name string
	selectors       []string
}

func (p *podFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&p.namespace, "namespace", "n", "", "print only the events of pods in this `namespace`")
	flags.StringVar(&p.name, "pod", "", "print only the events of pods with this `name`, or namespace/name")
	flags.StringArrayVarP(&p.selectors, "selector", "l", nil, "print only the events of pods whose labels match this `selector`, as in app=web,tier!=db; repeat it to add more")
}

func (p podFlags) filter() (selector.Pods, error) {
	// An empty one selects every pod.
	selectors := slices.DeleteFunc(slices.Clone(p.selectors), func(text string) bool { return strings.TrimSpace(text) == "" })
	labels, err := selector.Parse(strings.Join(selectors, ","))
	if err != nil {
		return selector.Pods{}, usageError{fmt.Errorf("--selector: %w", err)}
	}
	filter := selector.Pods{Namespace: p.namespace, Name: p.name, Labels: labels}
	// The table and doctor name a pod this way, so that is what gets pasted.
	if namespace, name, found := strings.Cut(p.name, "/"); found {
		if namespace == "" || name == "" || strings.Contains(name, "/") {
			return selector.Pods{}, usageError{fmt.Errorf("--pod %q is neither a name nor namespace/name", p.name)}
		}
		if p.namespace != "" && p.namespace != namespace {
			return selector.Pods{}, usageError{errors.New("--pod and --namespace name different namespaces; drop one of them")}
		}
		filter.Namespace = namespace
		filter.Name = name
	}
	return filter, nil
}
