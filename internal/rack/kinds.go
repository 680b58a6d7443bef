package rack

// ApplyKind says what was asked for.
type ApplyKind string

// The kinds of apply. Each has a row in kinds.
const (
	KindSet       ApplyKind = "set"
	KindVersion   ApplyKind = "version"
	KindRevert    ApplyKind = "revert"
	KindReconcile ApplyKind = "reconcile"
	KindTrim      ApplyKind = "trim"
	KindRoll      ApplyKind = "roll"
	KindImport    ApplyKind = "import"
)

// KindTraits is what a kind of apply does. Code that treats kinds differently reads a trait. It names
// a kind only to read that kind's own fields of the Request.
type KindTraits struct {
	Kind ApplyKind
	// Action names the request in the audit log.
	Action Action
	// History is the kind of the history rows that it writes. It is empty if the kind changes no values.
	History HistoryKind
	// Title names it in a list of applies.
	Title string
	// PlansFirst means that it is planned against the live cluster before it is accepted. A blocker then
	// refuses the request, and a confirmation covers only the risks of that plan.
	PlansFirst bool
	// RestoresRevision means that its values are those of Request.Revision, which the service reads
	// into Request.Target.
	RestoresRevision bool
	// Imports means that its values are those that the cluster shows, which the service reads into
	// Request.Target. It writes nothing to the cluster, and cannot wait in a queue, where they would go stale.
	Imports bool
	// FixesDrift means that it brings the whole cluster to the stored values, and not only what a
	// change affects. When it succeeds, no node group is left retiring and drift is checked again.
	FixesDrift bool
	// ClearsAttention means that its success ends the rack's needs_attention status.
	ClearsAttention bool
}

var kinds = []KindTraits{
	{Kind: KindSet, Action: ActionParamsSet, History: HistorySet, Title: "Change"},
	{Kind: KindVersion, Action: ActionVersionSet, History: HistoryVersion, Title: "Set version"},
	{Kind: KindRevert, Action: ActionRevert, History: HistoryRevert, Title: "Revert", RestoresRevision: true},
	{Kind: KindReconcile, Action: ActionReconcile, Title: "Reconcile", PlansFirst: true, FixesDrift: true, ClearsAttention: true},
	{Kind: KindTrim, Action: ActionTrim, Title: "Trim", PlansFirst: true},
	{Kind: KindRoll, Action: ActionRoll, Title: "Roll", PlansFirst: true},
	{Kind: KindImport, Action: ActionImport, History: HistoryImport, Title: "Import", PlansFirst: true, Imports: true},
}

// ApplyKinds lists every kind of apply.
func ApplyKinds() []ApplyKind {
	all := make([]ApplyKind, len(kinds))
	for i, traits := range kinds {
		all[i] = traits.Kind
	}
	return all
}

// Traits returns the kind's row of the table, or the zero value if this release does not know the kind.
func (k ApplyKind) Traits() KindTraits {
	for _, traits := range kinds {
		if traits.Kind == k {
			return traits
		}
	}
	return KindTraits{}
}

// Known reports whether this release knows the kind.
func (k ApplyKind) Known() bool { return k.Traits().Kind != "" }

// ChangesValues reports whether the kind can change a rack's stored values.
func (t KindTraits) ChangesValues() bool { return t.History != "" }

// Audited reports whether its acceptance goes in the audit log, because history may not show it. An import that
// changes no value still takes over the unmanaged parameters.
func (t KindTraits) Audited() bool { return !t.ChangesValues() || t.Imports }
