package k8s

// Taint is spelled as Kubernetes spells it, such as effect NoSchedule.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// Overwrites reports whether a node cannot have both taints.
func (t Taint) Overwrites(other Taint) bool {
	return t.Key == other.Key && t.Effect == other.Effect
}
