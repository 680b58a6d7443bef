package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/jsondiff"
	"github.com/rackd/rackd/internal/karpenter/foresight"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// words are the templates' functions. None returns markup.
var words = template.FuncMap{
	"count": wording.Count, "join": strings.Join,
	"badge": badgeOf, "label": label, "sentence": sentence, "actor": actor, "headline": headline, "proposed": proposed,
	"dollars": dollars, "free": free, "outline": outlineOf, "lasted": lasted, "compare": compare, "replaced": replaced,
	"amount": wording.Dollars, "duration": params.ShortDuration, "withoutRemedy": wording.WithoutRemedy,
}

// badge is a status in words, with the tone that gives it its colour and its sign.
type badge struct{ Label, Tone string }

// tones covers the statuses of racks, applies, proposals, rollouts, steps and node groups, and the levels of events.
var tones = map[string]string{
	"succeeded": "good", "done": "good", "active": "good",
	"running": "busy", "updating": "busy", "creating": "busy", "deleting": "busy", "rolling_back": "busy", "undoing": "busy",
	"rolled_back": "warn", "rejected": "warn", "undone": "warn", "degraded": "warn", "warning": "warn",
	"needs_attention": "bad", "failed": "bad", "stuck": "bad", "create_failed": "bad", "delete_failed": "bad", "error": "bad",
	"notice": "note", "approved": "busy", "started": "good", "stale": "warn", "expired": "warn", "paused": "warn", "unhealthy": "bad",
}

func badgeOf(status any) badge {
	if status == rack.RackRunning { // which for a rack means at rest
		return badge{"Running", "good"}
	}
	if status == rack.ProposalPending || status == rack.RolloutPending {
		return badge{"Awaits approval", "note"}
	}
	return badge{label(status), tones[strings.ToLower(fmt.Sprint(status))]}
}

// label turns a name such as ON_DEMAND or rolled_back into words.
func label(name any) string {
	return capital(strings.ReplaceAll(strings.ToLower(fmt.Sprint(name)), "_", " "))
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// plainWord is a first word that cannot be the name of a parameter, a field or a resource.
var plainWord = regexp.MustCompile(`^[a-z]+[ ,:]`)

// sentence starts a message with a capital, unless that would misspell a name.
func sentence(message string) string {
	if plainWord.MatchString(message) && !strings.HasPrefix(message, "rackd") {
		return capital(message)
	}
	return message
}

func actor(token, onBehalfOf string) string {
	if onBehalfOf == "" {
		return token
	}
	return onBehalfOf + " via " + token
}

// headline says in a few words what an apply was asked to do.
func headline(a rack.Apply) string {
	switch {
	case a.Request.Trim:
		return requested(a) + ", and trim"
	case len(a.Request.Groups) > 0:
		return requested(a) + " " + wording.Count(len(a.Request.Groups), "group")
	}
	return requested(a)
}

// proposed is headline for a proposal.
func proposed(p rack.Proposal) string {
	return headline(rack.Apply{Request: p.Request, Changes: p.Effects.Changes})
}

func requested(a rack.Apply) string {
	traits := a.Request.Kind.Traits()
	switch {
	case traits.RestoresRevision:
		return fmt.Sprint(traits.Title, " to revision ", a.Request.Revision)
	case a.Request.Kind == rack.KindVersion:
		return traits.Title + " " + a.Request.Version.String()
	case !traits.ChangesValues():
		return cmp.Or(traits.Title, string(a.Request.Kind)) // a newer replica may have accepted it
	case traits.Imports && len(a.Changes) == 0:
		return traits.Title
	case len(a.Changes) == 1:
		return traits.Title + " " + a.Changes[0].Param
	}
	return traits.Title + " " + wording.Count(len(a.Changes), "parameter")
}

func dollars(change float64, decimals int) string {
	sign := "+"
	if change < 0 {
		sign = "−"
	}
	return fmt.Sprintf("%s$%.*f", sign, decimals, math.Abs(change))
}

// free says whether the part of a cost that is estimated comes to nothing.
func free(cost *rack.Cost) bool { return cost == nil || cost.Hourly != nil && *cost.Hourly == 0 }

// replaced is how many of a pool's nodes need no replacement, or have had it.
func replaced(pool foresight.PoolUse) int { return max(0, pool.Nodes-pool.ToReplace) }

// outline is a step as a heading with its details below.
type outline struct {
	Heading, Particulars string
	Diff                 []rack.FieldDiff
}

func outlineOf(step rack.Step) outline {
	arrows := strings.NewReplacer(" -> ", " → ")
	if step.Title == "" {
		return outline{Heading: arrows.Replace(sentence(step.Summary)), Diff: step.Diff}
	}
	return outline{Heading: sentence(step.Title), Particulars: arrows.Replace(step.Particulars)}
}

func lasted(from, until time.Time) string {
	return max(until.Sub(from), time.Second).Round(time.Second).String()
}

// readable lays a JSON parameter out over lines, and leaves any other value as it is.
func readable(param, value string) string {
	var laidOut bytes.Buffer
	if info, _ := params.Lookup(param); info.Type != params.TypeJSON || json.Indent(&laidOut, []byte(value), "", "  ") != nil {
		return value
	}
	return laidOut.String()
}

// comparison is a change as a table shows it.
type comparison struct {
	Param    string
	Old, New side
	// Paths are what an edit of a document changed. Unseen means that the two documents read the same.
	Paths  []jsondiff.Change
	Unseen bool
}

type side struct {
	Set      bool
	Text     string // the value, or else the default
	Document bool
	// Unmanaged means that the cluster's own setting held, and not the default.
	Unmanaged bool
}

func compare(change rack.Change) comparison {
	info, _ := params.Lookup(change.Param)
	sideOf := func(value *string) side {
		if value == nil {
			return side{Text: info.Default}
		}
		return side{Set: true, Text: readable(change.Param, *value), Document: info.Type == params.TypeJSON}
	}
	before := sideOf(change.Old)
	before.Unmanaged = change.WasUnmanaged
	shown := comparison{Param: change.Param, Old: before, New: sideOf(change.New)}
	if shown.Old.Document && shown.New.Document {
		paths, compared := jsondiff.Between(change.Old, change.New)
		shown.Paths, shown.Unseen = paths, compared && len(paths) == 0
	}
	return shown
}
