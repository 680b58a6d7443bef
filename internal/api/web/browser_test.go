package web_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
)

var stopBrowser = func() {}

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

// browser starts the one Chromium that every test opens its tabs in.
var browser = sync.OnceValues(func() (context.Context, error) {
	path, err := findChromium()
	if err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(racktest.Patience), chromedp.WSURLReadTimeout(racktest.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	stopBrowser = func() {
		stop()
		stopAllocator()
	}
	return ctx, chromedp.Do(ctx, chromedp.Navigate("about:blank"))
})

// findChromium prefers the headless shell: it is the same engine without the browser's windows,
// and halves the CPU time of these tests.
func findChromium() (string, error) {
	for _, name := range []string{
		"chromium-headless-shell", "chromium", "chromium-browser", "google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the console's tests need Chromium on PATH: run scripts/tools.sh chromium")
}

// tab is one person's window, with cookies of its own. A script error or a violation of the content
// security policy on any page fails its test.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newTab(t *testing.T, env *racktest.Env) *tab {
	t.Helper()
	root, err := browser()
	require.NoError(t, err)
	ctx, closeTab := chromedp.NewContext(root, chromedp.WithNewBrowserContext())
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// Refusals have their statuses, which the browser logs too.
			if (message.Type == "error" || message.Type == chromedp.ConsoleException) && !strings.HasPrefix(message.Text, "Failed to load resource") {
				t.Errorf("the browser reported: %s", message.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listener.Wait()
	})
	b := &tab{t, ctx, env.URL()}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

// signIn opens a page, is sent to the sign-in form, and comes back.
func (b *tab) signIn(token, path string) *tab {
	b.t.Helper()
	b.open(path)
	b.fill("#token", token)
	b.follow("#sign-in")
	require.Equal(b.t, path, eval[string](b, "location.pathname + location.search"))
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, racktest.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b, chromedp.Steps(steps...))
	require.NoError(b.t, err)
}

func eval[T any](b *tab, expression string, args ...any) T {
	b.t.Helper()
	value, err := run(b, chromedp.Evaluate[T](fmt.Sprintf(expression, args...)))
	require.NoError(b.t, err, args...)
	return value
}

// until waits for an expression to hold. It may fail meanwhile, as it does between two pages.
func (b *tab) until(expression string, args ...any) {
	b.t.Helper()
	expression = fmt.Sprintf(expression, args...)
	racktest.Until(b.t, expression, func() bool {
		holds, err := run(b, chromedp.Evaluate[bool](expression))
		return err == nil && holds
	})
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
}

// leave does something that loads another page, and waits for that page.
func (b *tab) leave(by func()) {
	b.t.Helper()
	eval[bool](b, "window.leaving = true")
	by()
	b.until(`!window.leaving && document.readyState === "complete"`)
}

// press works a control as a keyboard does, so every scenario also shows that it needs no mouse.
func (b *tab) press(selector, key string) {
	b.t.Helper()
	require.True(b.t, eval[bool](b, "(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector),
		"%s cannot take the focus on this page:\n%s", selector, b.text("main"))
	b.do(chromedp.KeyEvent(key))
}

func (b *tab) follow(selector string) {
	b.t.Helper()
	b.leave(func() { b.press(selector, "\r") })
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	eval[string](b, `document.querySelector(%q).value = ""`, selector)
	b.press(selector, text)
}

func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.TrimSpace(eval[string](b, `document.querySelector(%q)?.innerText ?? ""`, selector))
}

func (b *tab) value(selector string) string {
	b.t.Helper()
	return eval[string](b, "document.querySelector(%q).value", selector)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, "document.querySelectorAll(%q).length", selector)
}

// shows waits for an element to contain the text.
func (b *tab) shows(selector, text string) {
	b.t.Helper()
	b.until("document.querySelector(%q).innerText.includes(%q)", selector, text)
}
