package wording

import (
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Dollars is an amount such as $181,226.40 or $1,000.
func Dollars(amount float64) string {
	return strings.TrimSuffix(message.NewPrinter(language.AmericanEnglish).Sprintf("$%.2f", amount), ".00")
}
