package selector

// Pods selects pods. Its zero value selects all.
type Pods struct {
	Namespace string
	Name      string
	Labels    Selector
}

// Matches takes nil for labels that are unknown. No selector matches those, or "app!=web"
// would select a web pod.
func (p Pods) Matches(namespace, name string, labels map[string]string) bool {
	return (p.Namespace == "" || p.Namespace == namespace) &&
		(p.Name == "" || p.Name == name) &&
		(len(p.Labels) == 0 || labels != nil && p.Labels.Matches(labels))
}

// Known returns labels that are not nil, for a sandbox that is known and may have none.
func Known(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}
