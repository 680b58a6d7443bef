package service

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/rackd/rackd/internal/formats"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
	"github.com/rackd/rackd/internal/webhook"
	"github.com/rackd/rackd/internal/wording"
)

// WebhookSpec describes a webhook to create, as typed.
type WebhookSpec struct {
	Name, URL, Selector, Reason string
	Format                      rack.WebhookFormat
	Types                       []string
	// ConsoleURL is where links lead. If it is empty, they lead to the URL of the sign-in settings, or else to Origin.
	ConsoleURL string
	Origin     string `json:"-"` // the address at which the request reached rackd
}

// CreateWebhook returns the webhook with its secret, which is returned here and never again. A replay returns the first one.
func (s *Service) CreateWebhook(ctx context.Context, c Caller, spec WebhookSpec, idempotencyKey string) (w rack.Webhook, err error) {
	write := Write{Action: rack.ActionWebhookCreate, Reason: spec.Reason}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	w, invalid := spec.webhook(cmp.Or(s.signIn.URL, spec.Origin))
	if err := cmp.Or(c.requireFleetAdmin("create a webhook"), checkKey(idempotencyKey), invalid); err != nil {
		return rack.Webhook{}, err
	}
	key, err := keyOf(c, idempotencyKey, spec)
	if err != nil {
		return rack.Webhook{}, err
	}
	w.Secret, w.CreatedBy, write.Target = webhook.NewSecret(), c.signer().String(), w.Name
	return s.store.CreateWebhook(ctx, w, key, write.accepted(c, describeWebhook(w)))
}

func (spec WebhookSpec) webhook(server string) (rack.Webhook, error) {
	var wrong problems
	w := rack.Webhook{
		Name: fold(spec.Name), URL: strings.TrimSpace(spec.URL), Format: cmp.Or(rack.WebhookFormat(fold(string(spec.Format))), rack.FormatStandard),
		ConsoleURL: strings.TrimRight(cmp.Or(strings.TrimSpace(spec.ConsoleURL), server), "/"),
	}
	// No message repeats the name or the URL, in case the two were swapped.
	if !rackName.MatchString(w.Name) {
		wrong.add("name", "must be 1 to 63 lower-case letters, digits and inner hyphens, such as on-call")
	}
	wrong.addAddress("url", w.URL)
	wrong.addAddress("console_url", w.ConsoleURL)
	if w.Format != rack.FormatStandard && w.Format != rack.FormatSlack {
		wrong.add("format", "must be standard or slack, not %.40q", spec.Format)
	}
	if selector, err := parseSelector(spec.Selector); err != nil {
		wrong.add("selector", "%v", err)
	} else {
		w.Selector = selector.String()
	}
	var known []string
	for _, kind := range rack.EventTypes() {
		known = append(known, string(kind))
	}
	for _, typed := range spec.Types {
		if pattern := fold(typed); len(pattern) > 100 || !slices.ContainsFunc(rack.EventTypes(), func(kind rack.EventType) bool { return webhook.Matches(pattern, kind) }) {
			wrong.add("types", "must hold types of event such as apply.rolled_back or rollout.*, not %.40q%s", typed, wording.DidYouMean(pattern, known))
		} else if !slices.Contains(w.Types, pattern) {
			w.Types = append(w.Types, pattern)
		}
	}
	wrong.addReason(spec.Reason)
	return w, wrong.err()
}

func (p *problems) addAddress(field, text string) {
	const longest = 2000
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || len(text) > longest || !formats.IsText(text) || strings.ContainsAny(text, " |") {
		p.add(field, "must be a URL that starts with https:// or http://, of at most %d characters and with no spaces", longest)
	}
}

func describeWebhook(w rack.Webhook) string {
	return fmt.Sprintf("format %s, types %s, racks %s", w.Format, cmp.Or(strings.Join(w.Types, " "), "all"), cmp.Or(w.Selector, "all"))
}

// requireFleetAuditor refuses a caller with rack patterns, since webhooks carry the events of every rack.
func (c Caller) requireFleetAuditor() error {
	if err := c.Require(rack.Auditor); err != nil || c.Racks.All() {
		return err
	}
	return rack.Errorf(rack.CodeForbidden, "%s reaches only some racks, so it cannot read webhooks", describe(c.Principal))
}

// Webhooks lists them by name, without their URLs and secrets.
func (s *Service) Webhooks(ctx context.Context, c Caller) ([]rack.Webhook, error) {
	if err := c.requireFleetAuditor(); err != nil {
		return nil, err
	}
	all, err := s.store.Webhooks(ctx)
	for i := range all {
		all[i].URL, all[i].Secret = "", ""
	}
	return all, err
}

func (s *Service) webhookNamed(ctx context.Context, name string) (rack.Webhook, error) {
	if !rackName.MatchString(fold(name)) {
		return rack.Webhook{}, store.NoWebhook()
	}
	return s.store.Webhook(ctx, fold(name))
}

// onWebhook makes an admin's write that concerns one webhook.
func (s *Service) onWebhook(ctx context.Context, c Caller, name string, write Write, do func(rack.Webhook, Write) error) (err error) {
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	if err := cmp.Or(c.requireFleetAdmin("change a webhook"), checkReason(write.Reason)); err != nil {
		return err
	}
	w, err := s.webhookNamed(ctx, name)
	if err != nil {
		return err
	}
	write.Target = w.Name
	return do(w, write)
}

// DeleteWebhook deletes a webhook with its deliveries.
func (s *Service) DeleteWebhook(ctx context.Context, c Caller, name, reason string) error {
	return s.onWebhook(ctx, c, name, Write{Action: rack.ActionWebhookDelete, Reason: reason}, func(w rack.Webhook, write Write) error {
		return s.store.DeleteWebhook(ctx, w.ID, write.accepted(c, describeWebhook(w)))
	})
}

// TestWebhook has a test event sent, once.
func (s *Service) TestWebhook(ctx context.Context, c Caller, name, reason string) (d rack.Delivery, err error) {
	err = s.onWebhook(ctx, c, name, Write{Action: rack.ActionWebhookTest, Reason: reason}, func(w rack.Webhook, write Write) (err error) {
		d, err = s.store.AddDelivery(ctx, w, rack.FleetEvent{
			ID: uuid.NewString(), Type: rack.EventTest, Time: time.Now().UTC(),
			Data: rack.EventData{Message: "This is a test of webhook " + w.Name, Actor: c.signer().String()},
		}, write.accepted(c, ""))
		return err
	})
	return d, err
}

// Redeliver has a delivery's event sent again, as a new delivery.
func (s *Service) Redeliver(ctx context.Context, c Caller, name string, id int64, reason string) (d rack.Delivery, err error) {
	err = s.onWebhook(ctx, c, name, Write{Action: rack.ActionWebhookRedeliver, Reason: reason}, func(w rack.Webhook, write Write) error {
		first, err := s.store.DeliveryPage(ctx, w.ID, id+1, 1)
		switch {
		case err != nil:
			return err
		case len(first.Items) == 0 || first.Items[0].ID != id:
			return rack.Errorf(rack.CodeNotFound, "webhook %s has no delivery %d", w.Name, id)
		case w.Disabled:
			return rack.Errorf(rack.CodeConflict, "webhook %s is disabled, since its receiver answered 410: a test that succeeds enables it", w.Name)
		}
		d, err = s.store.AddDelivery(ctx, w, first.Items[0].Event, write.accepted(c, fmt.Sprint("delivery ", id)))
		return err
	})
	return d, err
}

// Deliveries lists those of a webhook, newest first.
func (s *Service) Deliveries(ctx context.Context, c Caller, name string, paging Paging) (Page[rack.Delivery], error) {
	if err := c.requireFleetAuditor(); err != nil {
		return Page[rack.Delivery]{}, err
	}
	w, err := s.webhookNamed(ctx, name)
	if err != nil {
		return Page[rack.Delivery]{}, err
	}
	return listing[rack.Delivery]{
		name: fmt.Sprint("deliveries ", w.ID),
		read: func(after cursor, limit int) (store.Page[rack.Delivery], error) {
			return s.store.DeliveryPage(ctx, w.ID, after.Number, limit)
		},
		mark: func(d rack.Delivery) cursor { return cursor{Number: d.ID} },
	}.page(ctx, s, c, paging)
}
