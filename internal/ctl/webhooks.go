package ctl

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

func (c *cli) webhooksCommand() *cobra.Command {
	cmd := c.online(&cobra.Command{Use: "webhooks", Short: "List, create, test and delete the receivers of events"}, func(ctx context.Context, _ []string) error {
		webhooks, err := c.readWebhooks(ctx)
		if err != nil {
			return err
		}
		return showList(c, webhooks, columns[client.Webhook]{
			header: []string{"NAME", "FORMAT", "TYPES", "RACKS", "STATE"},
			none:   "No webhooks. Add one with: rackctl webhooks create NAME --url URL",
			row: func(w client.Webhook) []string {
				state := "active"
				if w.Disabled {
					state = "disabled until a test succeeds"
				}
				return []string{w.Name, string(w.Format), cmp.Or(strings.Join(w.Types, ","), "all"), cmp.Or(w.Selector, "all"), state}
			},
		})
	})
	cmd.AddCommand(c.webhookCreateCommand(), c.deliveriesCommand(),
		c.onWebhook(&cobra.Command{Use: "delete NAME", Short: "Delete a webhook and its deliveries"}, func(ctx context.Context, args []string) error {
			if _, err := c.api.DeleteWebhookWithResponse(ctx, args[0], nil); err != nil {
				return err
			}
			return c.done(map[string]string{"deleted": args[0]}, "Deleting webhook "+args[0])
		}),
		c.onWebhook(&cobra.Command{Use: "test NAME", Short: "Send a test event; it exits 0 only if that is delivered"}, func(ctx context.Context, args []string) error {
			resp, err := c.api.TestWebhookWithResponse(ctx, args[0], nil, client.ReasonRequest{})
			if err != nil {
				return err
			}
			return c.awaitDelivery(ctx, args[0], *resp.JSON202)
		}),
		c.onWebhook(&cobra.Command{Use: "redeliver NAME ID", Short: "Send a delivery's event again"}, func(ctx context.Context, args []string) error {
			id, err := strconv.ParseInt(strings.TrimSpace(args[1]), 10, 64)
			if err != nil {
				return fmt.Errorf("%.40q is not the id of a delivery; rackctl webhooks deliveries shows them", args[1])
			}
			resp, err := c.api.RedeliverWithResponse(ctx, args[0], id, nil, client.ReasonRequest{})
			if err != nil {
				return err
			}
			return c.done(resp.JSON202, fmt.Sprint("Queueing it again, as delivery ", resp.JSON202.ID))
		}),
	)
	return cmd
}

func (c *cli) readWebhooks(ctx context.Context) (list[client.Webhook], error) {
	resp, err := c.api.ListWebhooksWithResponse(ctx)
	if err != nil {
		return list[client.Webhook]{}, err
	}
	return list[client.Webhook](*resp.JSON200), nil
}

// onWebhook sets up a command that acts on the webhook in its first argument.
func (c *cli) onWebhook(cmd *cobra.Command, run action) *cobra.Command {
	cmd.ValidArgsFunction = firstArg(c.completion(func(ctx context.Context, _ string) ([]string, error) {
		webhooks, err := c.readWebhooks(ctx)
		return each(webhooks.Items, func(w client.Webhook) string { return w.Name }), err
	}))
	return c.online(cmd, func(ctx context.Context, args []string) error {
		if err := checkName("a webhook", args[0]); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

func (c *cli) webhookCreateCommand() *cobra.Command {
	var request client.CreateWebhookRequest
	cmd := c.online(&cobra.Command{
		Use:     "create NAME",
		Short:   "Have events posted to a URL, and print the secret of their signatures once",
		Example: "  rackctl webhooks create on-call --format slack --types apply.rolled_back,apply.needs_attention,rollout.* --selector env=prod",
	}, func(ctx context.Context, args []string) (err error) {
		if c.rackFlag.value != nil {
			return errors.New("to limit the webhook, give the racks' labels with --selector")
		}
		if request.Name = args[0]; request.URL == "" {
			if request.URL, err = c.askSecret(ctx, "URL:"); err != nil {
				return fmt.Errorf("give the URL with --url, or on %w", err)
			}
		}
		headers := &client.CreateWebhookParams{IdempotencyKey: new(rand.Text())}
		resp, err := retry(ctx, c, client.ShortRetry, func() (*client.CreateWebhookResponse, error) {
			return c.api.CreateWebhookWithResponse(ctx, headers, request)
		})
		if err != nil {
			return err
		}
		return c.answer(resp.JSON201, func(p *display.Printer) {
			c.stderr.Line("Created webhook %s. Try it with: rackctl webhooks test %[1]s", resp.JSON201.Name)
			if resp.JSON201.Format != client.WebhookFormatSlack {
				c.stderr.Line("The secret of its signatures is shown only now:")
				p.Line("%s", resp.JSON201.Secret)
			}
		})
	})
	cmd.Flags().StringVar(&request.URL, "url", "", "where to post; without it, a prompt or standard input gives it, which keeps it out of the shell's history")
	cmd.Flags().StringVar((*string)(&request.Format), "format", string(client.WebhookFormatStandard), "standard or slack")
	cmd.Flags().StringSliceVar(&request.Types, "types", nil, "the types of event, in which * stands for any text (default: all)")
	cmd.Flags().StringVar(&request.Selector, "selector", "", "the labels of the racks to hear of (default: every rack)")
	cmd.Flags().StringVar(&request.ConsoleURL, "console-url", "", "where links lead (default: this server)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the audit log")
	completeFlag(cmd, "format", words(client.WebhookFormatStandard, client.WebhookFormatSlack))
	return cmd
}

func (c *cli) readDeliveries(ctx context.Context, name string, limit int) (list[client.Delivery], error) {
	return collect(limit, func(size *int, cursor *string) (list[client.Delivery], error) {
		resp, err := c.api.ListDeliveriesWithResponse(ctx, name, &client.ListDeliveriesParams{Limit: size, Cursor: cursor})
		if err != nil {
			return list[client.Delivery]{}, err
		}
		return list[client.Delivery](*resp.JSON200), nil
	})
}

func (c *cli) deliveriesCommand() *cobra.Command {
	var limit number
	cmd := c.onWebhook(&cobra.Command{Use: "deliveries NAME", Short: "List a webhook's deliveries, newest first"}, func(ctx context.Context, args []string) error {
		deliveries, err := c.readDeliveries(ctx, args[0], *limit.value)
		if err != nil {
			return err
		}
		return showList(c, deliveries, columns[client.Delivery]{
			header: []string{"ID", "CREATED", "TYPE", "RACK", "STATUS", "ATTEMPTS", "LAST ERROR"},
			none:   "No deliveries.",
			row: func(d client.Delivery) []string {
				status := string(d.Status)
				if d.NextAttemptAt != nil && d.Attempts > 0 {
					status += ", again " + display.Relative(*d.NextAttemptAt, time.Now())
				}
				return []string{fmt.Sprint(d.ID), display.Local(d.CreatedAt), d.Event.Type, cmp.Or(d.Event.Rack, "-"), status, fmt.Sprint(d.Attempts), d.Error}
			},
		})
	})
	addLimit(cmd, &limit, 20)
	return cmd
}

// awaitDelivery waits for the outcome of a test.
func (c *cli) awaitDelivery(ctx context.Context, name string, d client.Delivery) error {
	for giveUp := time.Now().Add(time.Minute); d.Status == client.DeliveryStatusPending; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
		newest, err := c.readDeliveries(ctx, name, pageSize)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(newest.Items, func(other client.Delivery) bool { return other.ID == d.ID }); i >= 0 {
			d = newest.Items[i]
		}
		if d.Status == client.DeliveryStatusPending && time.Now().After(giveUp) {
			return fmt.Errorf("the test has not been sent yet, since no worker is running or the receiver has asked for a pause: see rackctl webhooks deliveries %s", name)
		}
	}
	if d.Status == client.DeliveryStatusFailed {
		return errors.New("the test was not delivered: " + d.Error)
	}
	return c.done(d, "Testing webhook "+name)
}
