package web_test

import (
	"html"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
)

// visitor uses the console over plain HTTP, as a browser without script would.
type visitor struct {
	session *racktest.Session
	cookie  string // the whole header, or empty
}

func stranger(s *racktest.Session) visitor { return visitor{session: s.WithToken("")} }

// signIn signs in with the session's token.
func signIn(t *testing.T, s *racktest.Session) visitor {
	t.Helper()
	v := stranger(s)
	cookie := cookieOf(t, v.post("/login", url.Values{"token": {s.Token}}))
	v.cookie = "Cookie: " + cookie.Name + "=" + cookie.Value
	return v
}

func cookieOf(t *testing.T, resp racktest.Response) *http.Cookie {
	t.Helper()
	cookie, err := http.ParseSetCookie(resp.Header.Get("Set-Cookie"))
	require.NoError(t, err, resp.Body)
	return cookie
}

func (v visitor) send(method, path, body string, headers ...string) racktest.Response {
	if v.cookie != "" {
		headers = slices.Concat([]string{v.cookie}, headers)
	}
	return v.session.Do(method, path, body, headers...)
}

func (v visitor) get(path string, headers ...string) racktest.Response {
	return v.send(http.MethodGet, path, "", headers...)
}

func (v visitor) post(path string, form url.Values, headers ...string) racktest.Response {
	return v.send(http.MethodPost, path, form.Encode(), headers...)
}

var (
	inputTag    = regexp.MustCompile(`<input[^>]* name="([^"]+)"[^>]* value="([^"]*)"`)
	textareaTag = regexp.MustCompile(`(?s)<textarea[^>]* name="([^"]+)"[^>]*>(.*?)</textarea>`)
	anyTag      = regexp.MustCompile(`<[^>]*>`)
)

// formOf is what a page's inputs and text areas would send, after these "name=value" edits.
func formOf(resp racktest.Response, edits ...string) url.Values {
	form := url.Values{}
	for _, match := range slices.Concat(inputTag.FindAllStringSubmatch(resp.Body, -1), textareaTag.FindAllStringSubmatch(resp.Body, -1)) {
		form.Set(match[1], strings.ReplaceAll(html.UnescapeString(match[2]), "\n", "\r\n"))
	}
	return edited(form, edits...)
}

func edited(form url.Values, edits ...string) url.Values {
	form = maps.Clone(form)
	for _, edit := range edits {
		name, value, _ := strings.Cut(edit, "=")
		form.Set(name, value)
	}
	return form
}

// requirePage requires a status, and that the page's text holds each of the phrases.
func requirePage(t *testing.T, resp racktest.Response, status int, phrases ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(html.UnescapeString(anyTag.ReplaceAllString(resp.Body, " "))), " ")
	require.Equal(t, status, resp.Status, text)
	for _, phrase := range phrases {
		require.Contains(t, text, phrase)
	}
}

func requireRedirect(t *testing.T, resp racktest.Response, to string) {
	t.Helper()
	requirePage(t, resp, http.StatusSeeOther)
	require.Equal(t, to, resp.Header.Get("Location"))
}
