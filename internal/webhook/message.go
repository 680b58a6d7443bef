package webhook

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rackd/rackd/internal/rack"
)

// Matches reports whether a pattern, in which * stands for any text, covers the type.
func Matches(pattern string, kind rack.EventType) bool {
	matched, _ := path.Match(pattern, string(kind)) // a malformed pattern matches nothing
	return matched
}

// Wants tells which events go to the webhook.
func Wants(w rack.Webhook) func(rack.FleetEvent) bool {
	selector, unreadable := labels.Parse(w.Selector)
	selects := func(set map[string]string) bool { return unreadable != nil || selector.Matches(labels.Set(set)) }
	return func(e rack.FleetEvent) bool {
		// Slack takes a message a second, so it hears of a rollout by its stages and its failures.
		routine := e.Data.RolloutID != "" && (e.Type == rack.EventApplyStarted || e.Type == rack.StatusSucceeded.EventType())
		return !w.Disabled && (w.Format != rack.FormatSlack || !routine) &&
			(len(w.Types) == 0 || slices.ContainsFunc(w.Types, func(pattern string) bool { return Matches(pattern, e.Type) })) &&
			(len(e.LabelSets) == 0 || slices.ContainsFunc(e.LabelSets, selects))
	}
}

func bodyOf(w rack.Webhook, e rack.FleetEvent) ([]byte, error) {
	if w.Format == rack.FormatSlack {
		return json.Marshal(slackMessage(w, e))
	}
	return json.Marshal(struct {
		rack.FleetEvent
		Timestamp time.Time `json:"timestamp"` // the name that Standard Webhooks gives it
	}{e, e.Time})
}

// linkOf is the console's page about the event.
func linkOf(w rack.Webhook, e rack.FleetEvent) string {
	switch {
	case e.Data.ApplyID != "":
		return w.ConsoleURL + "/applies/" + e.Data.ApplyID
	case e.Data.ProposalID != "":
		return w.ConsoleURL + "/proposals/" + e.Data.ProposalID
	case e.Data.RolloutID != "":
		return w.ConsoleURL + "/rollouts/" + e.Data.RolloutID
	case e.Rack != "":
		return w.ConsoleURL + "/racks/" + url.PathEscape(e.Rack)
	}
	return w.ConsoleURL + "/"
}

type (
	slackPayload struct {
		Text   string       `json:"text"` // for notifications
		Blocks []slackBlock `json:"blocks"`
	}
	slackBlock struct {
		Type string    `json:"type"`
		Text slackText `json:"text"`
	}
	slackText struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
)

// slackEscapes keep text from becoming a mention or a link.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage puts what users wrote in a block of plain text, where Slack formats nothing.
func slackMessage(w rack.Webhook, e rack.FleetEvent) slackPayload {
	const longestSection = 3000
	text := e.Data.Message
	if e.Data.Actor != "" {
		text += "\nBy " + e.Data.Actor
	}
	if e.Data.Reason != "" {
		text += "\nReason: " + e.Data.Reason
	}
	text = fmt.Sprintf("%.*s", longestSection, slackEscapes.Replace(text))
	link := fmt.Sprintf("<%s|Open in rackd>", slackEscapes.Replace(linkOf(w, e)))
	return slackPayload{
		Text:   text + "\n" + link,
		Blocks: []slackBlock{{"section", slackText{"plain_text", text}}, {"section", slackText{"mrkdwn", link}}},
	}
}
