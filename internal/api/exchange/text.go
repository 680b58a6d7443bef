package exchange

import (
	"net/url"
	"strings"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
)

// maxFields is how many fields a query or a form may have. The console's largest form has about a hundred.
const maxFields = 1000

// CheckText refuses text that the database cannot hold. The subject, such as "the path", is for the refusal.
func CheckText(subject, text string) error {
	if err := formats.CheckText(text); err != nil {
		return rack.Errorf(rack.CodeBadRequest, "%s %s", subject, err.Cause)
	}
	return nil
}

// ParseFields reads a query or a form. Unlike net/http, it refuses a broken field instead of dropping it.
func ParseFields(subject, encoded string) (url.Values, error) {
	if strings.Count(encoded, "&") >= maxFields {
		return nil, rack.Errorf(rack.CodeBadRequest, "%s has more than %d fields", subject, maxFields)
	}
	fields, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, rack.Errorf(rack.CodeBadRequest, "%s is malformed: %v", subject, err)
	}
	for _, values := range fields {
		if err := CheckText(subject, strings.Join(values, " ")); err != nil {
			return nil, err
		}
	}
	return fields, nil
}
