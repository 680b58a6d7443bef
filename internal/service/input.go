package service

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/userdata"
	"github.com/rackd/rackd/internal/wording"
)

const notText = "must be UTF-8 text without NUL bytes"

// problems gathers what is wrong with a request's fields, so that all are reported at once.
type problems []rack.Problem

// add notes a problem whose text continues a sentence that begins with the field's name.
func (p *problems) add(field, format string, args ...any) {
	*p = append(*p, rack.Problem{Param: field, Message: field + " " + fmt.Sprintf(format, args...)})
}

// addTyped notes the parameters whose names or values are not text, and those whose values are masked.
func (p *problems) addTyped(typed map[string]string) {
	var names []string
	for name, value := range typed {
		if !formats.IsText(name) || !formats.IsText(value) || userdata.HoldsMask(value) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		if !formats.IsText(name) {
			p.add("params", "has the name %.40q, but a name %s", name, notText)
			continue
		}
		wrong := notText
		if formats.IsText(typed[name]) {
			wrong = fmt.Sprintf("holds %q in place of the real user data, so it was read with a viewer's token: "+
				"read it again with an operator's token, and edit that", userdata.Mask)
		}
		*p = append(*p, rack.Problem{Param: name, Message: fmt.Sprintf("param %s %s", wording.Quote(name), wrong)})
	}
}

// addNames notes a list that has a blank name, or one that is not text.
func (p *problems) addNames(field string, names []string) {
	switch {
	case slices.ContainsFunc(names, func(name string) bool { return strings.TrimSpace(name) == "" }):
		p.add(field, "has an empty name")
	case slices.ContainsFunc(names, func(name string) bool { return !formats.IsText(name) }):
		p.add(field, "has a name that is not text: each %s", notText)
	}
}

// addWord notes a field that is not short text.
func (p *problems) addWord(field, text string) {
	const longest = 100
	if !formats.IsText(text) || len(text) > longest {
		p.add(field, "%s, of at most %d bytes", notText, longest)
	}
}

// addReason notes a reason that cannot be stored.
func (p *problems) addReason(reason string) {
	if length := utf8.RuneCountInString(reason); length > MaxReason {
		p.add("reason", "may have at most %d characters, not %d", MaxReason, length)
	} else if !formats.IsText(reason) {
		p.add("reason", notText)
	}
}

// needReason notes a reason that shows nothing. purpose continues "reason is required".
func (p *problems) needReason(reason, purpose string) {
	if !strings.ContainsFunc(reason, func(r rune) bool { return unicode.IsGraphic(r) && !unicode.IsSpace(r) }) {
		p.add("reason", "is required %s", purpose)
	}
}

func checkReason(reason string) error {
	var wrong problems
	wrong.addReason(reason)
	return wrong.err()
}

func requireReason(reason, purpose string) error {
	var wrong problems
	wrong.addReason(reason)
	wrong.needReason(reason, purpose)
	return wrong.err()
}

func (p problems) err() error {
	if len(p) == 0 {
		return nil
	}
	return rack.Invalid(params.Capped(p)...)
}

// cleanFilter trims a query's text in place, and refuses what is not text.
func cleanFilter(name string, text *string) error {
	if !formats.IsText(*text) {
		return rack.Errorf(rack.CodeBadRequest, "%s %s", name, notText)
	}
	*text = strings.TrimSpace(*text)
	return nil
}

// cleanChoice spells a query's choice as its option does, in place. Empty stays empty.
func cleanChoice[T ~string](name string, choice *T, options []T) error {
	folded := T(fold(string(*choice)))
	if folded != "" && !slices.Contains(options, folded) {
		return rack.Errorf(rack.CodeBadRequest, "%s must be %s, not %.40q", name, either(options), *choice)
	}
	*choice = folded
	return nil
}

func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func either[T ~string](options []T) string {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = string(option)
	}
	return wording.Either(names)
}
