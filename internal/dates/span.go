package dates

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(\d.*)?$`)

// Span reads a duration that is not negative, such as 90m, 2h, 7d or 2d15h.
func Span(typed string) (span time.Duration, ok bool) {
	text := strings.ToLower(strings.Join(strings.Fields(typed), ""))
	var days int
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1])
		text = cmp.Or(match[2], "0")
	}
	rest, err := time.ParseDuration(text)
	span = time.Duration(days)*24*time.Hour + rest
	return span, err == nil && rest >= 0 && span >= 0
}
