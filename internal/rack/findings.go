package rack

// Finding is a warning, a blocker or a piece of advice.
type Finding struct {
	Code     string `json:"code"` // stable
	Message  string `json:"message"`
	Resource string `json:"resource,omitempty"`
	Remedy   string `json:"remedy,omitempty"`
	// Params is a ready change that fixes it.
	Params map[string]string `json:"params,omitempty"`
}

// Risk is a reason why a change needs confirmation.
type Risk struct {
	Code     string `json:"code"`
	Message  string `json:"message"`
	Resource string `json:"resource,omitempty"`
	// From and To are the rack's minimum node counts for an increase, the groups' running sizes for a trim, and
	// for a rise in cost the dollars a month that the groups cost at their minimums.
	From int `json:"from,omitempty"`
	To   int `json:"to,omitempty"`
}

// FieldDiff is one field of a Kubernetes object before and after, as JSON text. Empty means absent.
type FieldDiff struct {
	Path  string `json:"path"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
	Rolls bool   `json:"rolls,omitempty"` // Karpenter replaces every node of the pool for it
}

// Cost is a change in the on-demand price of the node groups, in US dollars.
type Cost struct {
	Hourly       *float64 `json:"hourly"` // nil, like Monthly, if a price is unknown
	Monthly      *float64 `json:"monthly"`
	UnknownTypes []string `json:"unknown_types,omitempty"`
	PriceRegion  string   `json:"price_region"`
	PriceDate    string   `json:"price_date"`
	// LeftOut names what the change also affects and the figures do not count. Each can follow "leaves out".
	LeftOut []string `json:"left_out,omitempty"`
}
