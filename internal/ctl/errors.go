package ctl

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/dial"
)

// exit ends a command that has already printed its result.
type exit int

const (
	exitFailed      exit = 1
	exitChanges     exit = 2 // as Terraform's -detailed-exitcode
	exitWaiting     exit = 3 // the change was filed, and has not started
	exitInterrupted exit = 130
)

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// codeLocal is the code of a problem that did not come from rackd.
const codeLocal client.Code = "client_error"

// report prints why a command failed, and returns its exit code. With -o json, stdout gets a
// problem document if it has had no other.
func (c *cli) report(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	}
	code := exitFailed
	if ctx.Err() != nil {
		code = exitInterrupted
		if errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) {
			err = errors.New("interrupted")
		}
	}
	problem := client.Problem{Type: "about:blank", Code: codeLocal, Detail: c.explain(err)}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code != "" {
		problem = refusal.Problem
	}
	for _, line := range linesOf(err, problem) {
		c.stderr.Level(client.LevelError, line)
	}
	c.stderr.Findings(display.Red, "Blockers", c.rackName(), problem.Blockers)
	if c.format == formatJSON && !c.answered {
		_ = c.stdout.JSON(problem) // the error is on stderr, and the exit code is already a failure
	}
	return int(code)
}

func linesOf(err error, problem client.Problem) (lines []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			lines = append(lines, each.Error())
		}
		return lines
	}
	for _, invalid := range problem.Errors {
		lines = append(lines, invalid.Message)
	}
	switch {
	case lines != nil:
		return lines
	case len(problem.Blockers) > 0:
		return []string{"the change is blocked, so nothing was changed"}
	case problem.Code == client.CodeUnauthorized:
		if dial.InGitHubActions() && dial.Setting("RACKD_TOKEN") == "" {
			return []string{problem.Detail}
		}
		return []string{problem.Detail + "; check RACKD_TOKEN, or run rackctl login"}
	case problem.Code == client.CodeFrozen:
		return []string{problem.Detail + " (--not-before or --not-after; --override-freeze)"}
	case problem.Code == client.CodeInternal:
		return []string{fmt.Sprintf("%s (request %s)", problem.Detail, problem.RequestID)}
	case strings.HasPrefix(problem.Detail, "unknown command"): // cobra puts its suggestions on lines of their own
		return []string{strings.Join(strings.Fields(problem.Detail), " ")}
	}
	return []string{problem.Detail}
}

// explain puts a failure to reach the server in the user's terms.
func (c *cli) explain(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Sprintf("cannot reach rackd at %s: %v", c.server, failed.Err)
	}
	return err.Error()
}

// reword edits each message of a refusal of values, such as to name the file that held the value.
func reword(err error, edit func(client.InvalidValue) string) error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		for i, invalid := range refusal.Errors {
			refusal.Errors[i].Message = edit(invalid)
		}
	}
	return err
}

// withReasonFlag names the flag that a refusal for want of a reason calls for.
func withReasonFlag(err error) error {
	return reword(err, func(invalid client.InvalidValue) string {
		if rest, missing := strings.CutPrefix(invalid.Message, "reason is required"); missing {
			return "--reason is required" + rest
		}
		return invalid.Message
	})
}

// isUnknownRoute reports whether the server is of a release that lacks the route.
func isUnknownRoute(err error) bool {
	return client.RefusedWith(err, client.CodeNotFound) && strings.HasPrefix(err.Error(), "no route")
}
