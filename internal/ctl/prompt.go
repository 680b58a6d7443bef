package ctl

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/rackd/rackd/internal/ctl/input"
)

// interactive reports whether a user can see a prompt and answer it.
func interactive() bool {
	return stdinIsTerminal() && term.IsTerminal(int(os.Stderr.Fd()))
}

func stdinIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// untilInterrupted lets Ctrl-C end a wait that takes no context, such as one for standard input.
func untilInterrupted[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

var errDeclined = errors.New("not confirmed, so nothing was changed")

// ask returns errDeclined for any answer but yes.
func (c *cli) ask(ctx context.Context, question string) error {
	c.stderr.Prompt(question + " [y/N]")
	line, err := untilInterrupted(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if err != nil {
		c.stderr.Blank()
		if !errors.Is(err, io.EOF) && ctx.Err() == nil {
			return err
		}
	}
	if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
		return errDeclined
	}
	return nil
}

// askSecret reads a line from the terminal without showing it, or else all of standard input.
func (c *cli) askSecret(ctx context.Context, prompt string) (string, error) {
	stdin := int(os.Stdin.Fd())
	if !term.IsTerminal(stdin) {
		file, err := readFile(ctx, input.Stdin)
		return strings.TrimSpace(file.Text), err
	}
	state, err := term.GetState(stdin)
	if err != nil {
		return "", err
	}
	defer func() {
		_ = term.Restore(stdin, state) // after Ctrl-C the read is still under way, with the echo off
		c.stderr.Blank()
	}()
	c.stderr.Prompt(prompt)
	secret, err := untilInterrupted(ctx, func() ([]byte, error) { return term.ReadPassword(stdin) })
	return strings.TrimSpace(string(secret)), err
}

func readFile(ctx context.Context, path string) (input.File, error) {
	return untilInterrupted(ctx, func() (input.File, error) { return input.ReadFile(path) })
}
