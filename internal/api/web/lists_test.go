package web_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/racktest"
	"github.com/rackd/rackd/internal/store/storetest"
)

var (
	rackLink = regexp.MustCompile(`id="rack-([^"]+)"`)
	nextLink = regexp.MustCompile(`rel="next" href="([^"]+)"`)
)

// fleet follows a list of racks to its end.
func (v visitor) fleet(path string) (names []string, pages int) {
	for pages = 1; ; pages++ {
		body := v.get(path).Body
		for _, match := range rackLink.FindAllStringSubmatch(body, -1) {
			names = append(names, match[1])
		}
		next := nextLink.FindStringSubmatch(body)
		if next == nil {
			return names, pages
		}
		path = html.UnescapeString(next[1])
	}
}

func TestAThousandRacksArePagedAndSearched(t *testing.T) {
	t.Parallel()
	env := racktest.New(t)
	db := storetest.Open(t, env.DatabaseURL)
	var all []string
	for i := range 1000 {
		all = append(all, storetest.AddRack(t, db, fmt.Sprintf("shop-%03d", i), nil).Name)
	}
	v := signIn(t, env.Session)

	names, pages := v.fleet("/")
	require.Equal(t, all, names)
	require.Equal(t, 20, pages)
	names, pages = v.fleet("/?q=+SHOP-7")
	require.Equal(t, all[700:800], names)
	require.Equal(t, 2, pages)
	requirePage(t, v.get("/?q=%3Cb%3E"), http.StatusOK, "No rack’s name contains “<b>”")
}

func TestHistoryFiltersAndExports(t *testing.T) {
	env, r := withRack(t)
	r.Change(timeout + "=45m")
	r.Change(labels + "=team=web")
	v := signIn(t, env.Session)

	filtered := v.get("/racks/my-rack/history?kind=set&param=" + timeout)
	requirePage(t, filtered, http.StatusOK, "Revision 2", "unset (default 2h) 45m")
	require.NotContains(t, filtered.Body, "team=web")
	query := "?kind=set&param=" + timeout + "&rack=my-rack"
	require.Contains(t, html.UnescapeString(filtered.Body), "/history.csv"+query)
	for path, mediaType := range map[string]string{"/history.csv": "text/csv", "/history.jsonl": "application/jsonl"} {
		exported := v.get(path + query).Body
		require.Contains(t, exported, "45m")
		require.Equal(t, env.Get("/v1/history"+query, "Accept: "+mediaType).Body, exported)
	}

	requirePage(t, v.get("/history?actor=nobody"), http.StatusOK, "No change matches")
	requirePage(t, v.get("/history?since=Tuesday"), http.StatusBadRequest, "Since must be a date")

	// At any hour, one of these zones is on another date than UTC.
	for _, name := range []string{"Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		day := r.History()[0].Time.In(zone).Format(time.DateOnly)
		requirePage(t, v.get("/history?since="+day+"&until="+day, v.cookie+"; rackd_zone="+name), http.StatusOK, "team=web")
	}
}

func TestARackThatTookANameIsNotRevertedToItsPredecessor(t *testing.T) {
	env, r := withRack(t)
	r.Change(timeout + "=45m")
	v := signIn(t, env.Session)
	require.Contains(t, v.get("/history").Body, "/revert?revision=1")

	require.Equal(t, http.StatusNoContent, env.Do(http.MethodDelete, r.Path(""), "").Status)
	storetest.AddRack(t, storetest.Open(t, env.DatabaseURL), r.Name(), nil)
	history := v.get("/history")
	requirePage(t, history, http.StatusOK, "45m")
	require.NotContains(t, history.Body, "/revert")
}
