package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func portalIsConfined(t *testing.T, b *browser) {
	t.Parallel()
	n := start(t, setup{config: loopbackEgress})
	const private = "for-the-other-customer"
	other := customerTarget(n, "other", newReceiver(t, nil).url+"/"+private, "")
	other.emit(private)
	theirs := "/portal/" + other.get(other.app).Get("id").Str + "/"
	endpoint := "endpoints/" + other.get(other.endpoint).Get("id").Str + "/"
	message := "messages/" + other.get(other.app+"/msg/"+private).Get("id").Str + "/"
	replay := "replays/" + path.Base(other.replay("recover", `,"dryRun":true`)) + "/"
	pages := []string{replay, endpoint, endpoint + "secret", endpoint + "edit", message, message + "raw"}

	statusOf := func(p *tab, method, path string) int {
		return evaluate[int](p, fmt.Sprintf(`fetch(%q, {method: %q}).then(r => r.url.includes("/sign-in") ? 401 : r.status)`, path, method))
	}
	owner := b.open(t, n.url).visit(other.want(http.StatusOK, "POST /auth/app-portal-access/other", "{}").Get("url").Str).sees(private)
	link := portalLink(n, "acme", "Acme")
	p := b.open(t, n.url).visit(link).sees("No endpoints yet")
	ours := evaluate[string](p, "location.pathname")
	for _, page := range pages {
		equal(t, "for its owner, "+page, statusOf(owner, "GET", theirs+page), http.StatusOK)
		equal(t, "under their application, "+page, statusOf(p, "GET", theirs+page), http.StatusUnauthorized)
		equal(t, "under ours, "+page, statusOf(p, "GET", ours+page), http.StatusNotFound)
	}
	equal(t, "deleting their endpoint", statusOf(p, "POST", ours+endpoint+"delete"), http.StatusNotFound)
	for _, path := range []string{theirs, "/ui/", "/ui/messages", "/ui/tokens/", "/ui/apps/acme/", "/ui/apps/other/", "/api/v1/app/acme"} {
		equal(t, path, statusOf(p, "GET", path), http.StatusUnauthorized)
	}
	owner.follow("Replays").sees("Count only")
	p.follow("Replays").sees("No replays yet")
	p.visit(n.url + ours + "messages/?id=" + private).sees("No message matches")

	_, key, _ := strings.Cut(link, "#key=")
	p.visit(n.url+"/ui/").fill("Token", key).enter()
	equal(t, "the dashboard, given the portal's key", p.text("h1"), "Sign in")
}

// Over HTTP a frame gets no cookie at all, and over HTTPS only a partitioned one.
func portalInFrames(t *testing.T, b *browser) {
	t.Parallel()
	host := newReceiver(t, func(w http.ResponseWriter, r request) {
		fmt.Fprintf(w, `<!doctype html><link rel="icon" href="data:,"><iframe src=%q style="position: fixed; inset: 0; width: 100%%; height: 100%%; border: 0"></iframe>`, r.FormValue("src"))
	})
	listed, unlisted := "http://listed.test:"+host.port(), "http://unlisted.test:"+host.port()
	n := start(t, setup{config: loopbackEgress + fmt.Sprintf("portal: {frame_origins: [%q]}", listed)})
	behind, err := url.Parse(n.url)
	must(t, err)
	relay := httputil.NewSingleHostReverseProxy(behind)
	relay.Transport = &http.Transport{} // the default one's connections are closed whenever any test's server is
	secure := httptest.NewTLSServer(relay)
	t.Cleanup(secure.Close)
	framing := func(host, src string) string { return host + "/?src=" + url.QueryEscape(src) }

	for scheme, origin := range map[string]string{"http": n.url, "https": secure.URL} {
		t.Run(scheme, func(t *testing.T) {
			link := origin + strings.TrimPrefix(portalLink(n, scheme, "Acme"), n.url)
			p := b.open(t, origin, listed).visit(framing(listed, link)).sees("No endpoints yet")
			equal(t, "framed", evaluate[bool](p, "top !== self"), true)
			equal(t, "a third party's cookie", evaluate[string](p, `document.cookie = "a=1; SameSite=None; Secure", document.cookie`), "")
			p.follow("Add endpoint").fill("URL", host.url).follow("Add endpoint", "Reveal secret").sees("whsec_")
			evaluate[chromedp.Void](p, "document.body.left = true, setTimeout(() => location.reload())")
			p.sees("whsec_").follow("Done", "Delete", "Delete endpoint").sees("No endpoints yet")
		})
	}

	for name, page := range map[string]string{
		"the portal in an unlisted origin": framing(unlisted, portalLink(n, "acme", "Acme")),
		"the dashboard in a listed origin": framing(listed, n.url+"/ui/sign-in"),
	} {
		t.Run(name, func(t *testing.T) {
			p := b.open(t, n.url, listed, unlisted)
			p.refusal = "frame-ancestors"
			p.visit(page).faults.await(t, "the frame to be refused", func(faults []string) bool {
				return slices.ContainsFunc(faults, func(fault string) bool { return strings.Contains(fault, p.refusal) })
			})
			equal(t, "Belay's documents", p.document.Load(), 0)
		})
	}
}
