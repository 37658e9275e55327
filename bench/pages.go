package main

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
)

var (
	link       = regexp.MustCompile(`<a [^>]*?href="([^"#]+)`)
	anyID      = regexp.MustCompile(`([a-z]+)_[0-9A-Za-z]{27}`)
	freeValues = regexp.MustCompile(`\b(since|until|after|before|provider|next)=[^&]*`)
)

// pages are the forms' filters, and one of each kind of page that links lead to.
func pages(ctx context.Context, s *survey) ([]probe, error) {
	large, source := "/app/"+largeApp, "/app/source."+historySource
	var failures error
	var names []string
	known := func(path, name string) string {
		id, err := s.publicID(ctx, path)
		failures, names = errors.Join(failures, err), append(names, id, name)
		return id
	}
	app := known(large, largeApp)
	known(large+"/endpoint/main", "main")
	known(large+"/endpoint/paused", "paused")
	queue := []string{
		"/ui/", "/ui/apps/" + app + "/", "/portal/" + app + "/", "/ui/apps/" + known(source, historySource) + "/",
		"/ui/apps/" + known("/app/"+hugeEvent, hugeEvent) + "/messages/" + known("/app/"+hugeEvent+"/msg/"+hugeEvent+"?with_content=false", "20MB") + "/",
	}
	searches := []string{"id=" + eventID(0), "id=" + absent, "state=failed&type=" + absent, "state=succeeded&type=" + absent}
	for _, eventType := range []string{sentType, rare, absent} {
		searches = append(searches, "type="+eventType)
	}
	for _, state := range []string{"pending", "succeeded", "failed", "skipped", "canceled"} {
		searches = append(searches, "state="+state)
	}
	for _, moment := range s.moments() {
		searches = append(searches, "after="+moment[:len("2006-01-02T15:04")], "before="+moment[:len("2006-01-02T15:04")])
	}
	for _, list := range []string{"/ui/messages?", "/ui/messages?app=" + largeApp + "&", "/ui/messages?app=small-0&", "/portal/" + app + "/messages/?"} {
		for _, search := range searches {
			queue = append(queue, list+search)
		}
	}
	b, err := s.signIn(ctx)
	if err := errors.Join(err, failures); err != nil {
		return nil, err
	}

	readable := strings.NewReplacer(names...)
	var probes []probe
	seen, seeds := map[string]bool{}, len(queue)
	for i := 0; i < len(queue); i++ {
		path := queue[i]
		name := anyID.ReplaceAllString(readable.Replace(path), "${1}_…")
		kind := freeValues.ReplaceAllString(name, "$1")
		if i >= seeds && seen[kind] {
			continue
		}
		seen[kind] = true
		probes = append(probes, probe{name: name, do: func() error {
			_, err := b.open(ctx, path, nil)
			return err
		}})
		if strings.Contains(path, "?") && i < seeds {
			continue
		}
		text, _ := b.open(ctx, path, nil) // its probe reports a failure
		for _, found := range link.FindAllSubmatch(text, -1) {
			if to, err := (&url.URL{Path: strings.Split(path, "?")[0]}).Parse(html.UnescapeString(string(found[1]))); err == nil && to.Scheme+to.Host == "" &&
				(strings.HasPrefix(to.Path, "/ui/") || strings.HasPrefix(to.Path, "/portal/")) {
				queue = append(queue, to.RequestURI())
			}
		}
	}
	return probes, nil
}

type browser struct {
	http.Client
	origin string
}

// signIn opens the dashboard, and the large application's portal.
func (s *survey) signIn(ctx context.Context) (*browser, error) {
	var access struct {
		URL string `json:"url"`
	}
	jar, err := cookiejar.New(nil)
	if err := errors.Join(err, s.api(ctx, "POST /auth/app-portal-access/"+largeApp, "{}", &access)); err != nil {
		return nil, err
	}
	b := &browser{http.Client{Transport: client.Transport, Jar: jar}, "http://" + s.address}
	_, key, _ := strings.Cut(access.URL, "#key=")
	if _, err = b.open(ctx, "/ui/sign-in", url.Values{"token": {adminToken}}); err == nil {
		_, err = b.open(ctx, "/portal/open", url.Values{"key": {key}})
	}
	// Being sent to sign in must not pass for a fast page.
	b.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(req.URL.Path, "/sign-in") || req.URL.Path == "/portal/" {
			return errors.New("the session has ended")
		}
		return nil
	}
	return b, err
}

// open gets a page, or posts a form if there is one.
func (b *browser) open(ctx context.Context, path string, form url.Values) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, b.origin+path, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	if form != nil {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return fetch(&b.Client, req)
}
