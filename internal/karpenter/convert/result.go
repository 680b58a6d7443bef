package convert

// Conversion is a Karpenter document as parameters.
type Conversion struct {
	Source string // the form that was recognised
	Params map[string]string
	Notes  []ConversionNote
}

// ConversionNote records what became of one field.
type ConversionNote struct {
	Action  string // "moved", "defaulted" or "dropped"
	From    string
	To      string
	Message string
}
