package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const githubSecret = "the-secret-shared-with-github"

// githubConfig declares the source "github" with the destination "app". Each
// setting is one more of the destination's, such as "retry: [1s]".
func githubConfig(url string, settings ...string) string {
	return fmt.Sprintf(`
sources:
	github:
		provider: github
		secrets: [%s]
		destinations:
			app: {%s}
`, githubSecret, strings.Join(append([]string{fmt.Sprintf("url: %q", url)}, settings...), ", "))
}

// An event is a request as a provider makes it.
type event struct {
	header http.Header
	body   string
}

// githubEvent signs as GitHub does, without the code under test.
func githubEvent(id, eventType, body string) event {
	mac := hmac.New(sha256.New, []byte(githubSecret))
	mac.Write([]byte(body))
	return event{body: body, header: http.Header{
		"Content-Type":        {"application/json"},
		"X-Github-Delivery":   {id},
		"X-Github-Event":      {eventType},
		"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))},
	}}
}

// push returns a small GitHub event.
func push(id string) event { return githubEvent(id, "push", `{"ref":"refs/heads/main"}`) }

// apiCall returns a request to the API.
func apiCall(token, body string) event {
	return event{body: body, header: http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}}
}

// with returns e with a header set to these values, or removed if there are none.
func (e event) with(name string, values ...string) event {
	e.header = e.header.Clone()
	e.header[http.CanonicalHeaderKey(name)] = values
	return e
}

// head returns e as a POST on the wire, up to its body.
func (e event) head(path string, length int) string {
	var head strings.Builder
	fmt.Fprintf(&head, "POST %s HTTP/1.1\r\nHost: belay\r\nContent-Length: %d\r\n", path, length)
	_ = e.header.Write(&head) // a Builder does not fail
	return head.String() + "\r\n"
}

// An answer is a response, read whole.
type answer struct {
	status int
	header http.Header
	body   string
}

// client keeps no connection, so none is left over from before a restart.
var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// call makes one request. Any goroutine may use it.
func call(method, url string, e event) (answer, error) {
	return callWith(context.Background(), client, method, url, e)
}

func callWith(ctx context.Context, c *http.Client, method, url string, e event) (answer, error) {
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(e.body))
	if err != nil {
		return answer{}, err
	}
	r.Header = e.header.Clone()
	response, err := c.Do(r)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body)}, err
}

// A load sends GitHub events of 1 KiB, each once. Its journal is the ledger of
// the ids that were acknowledged.
type load struct {
	journal[string]
	t       testing.TB
	cancel  context.CancelFunc
	senders sync.WaitGroup
}

// startLoad sends to the sources' URLs in turn, until it is stopped or limit
// events have been acknowledged. It outlasts a node's restarts.
func startLoad(t testing.TB, connections, limit int, urls ...string) *load {
	ctx, cancel := context.WithCancel(context.Background())
	l := &load{t: t, cancel: cancel}
	c := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	run := rand.Text()[:8]
	var sent, claimed atomic.Int64
	sendOne := func() bool {
		i := int(sent.Add(1))
		id := fmt.Sprint(run, "-", i)
		a, err := callWith(ctx, c, http.MethodPost, urls[i%len(urls)], githubEvent(id, "push", loadBody(id)))
		if err != nil || a.status != http.StatusOK {
			return false
		}
		l.add(id)
		return true
	}
	for range connections {
		l.senders.Go(func() {
			for ctx.Err() == nil && claimed.Add(1) <= int64(limit) {
				for !sendOne() && ctx.Err() == nil {
					time.Sleep(20 * time.Millisecond) // leave the processor to a node that is starting
				}
			}
			c.CloseIdleConnections()
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

// loadBody returns the body that a load sends under this id.
func loadBody(id string) string { return fmt.Sprintf(`{"id":%q,"padding":"%01000d"}`, id, 0) }

// waitMore returns once n more events have been acknowledged.
func (l *load) waitMore(n int) {
	l.t.Helper()
	l.wait(len(l.all()) + n)
}

// wait returns the ledger once it has at least n ids.
func (l *load) wait(n int) []string {
	l.t.Helper()
	return l.await(l.t, fmt.Sprint(n, " acknowledgements"), func(ids []string) bool { return len(ids) >= n })
}

// stop ends the load and returns the ledger.
func (l *load) stop() []string {
	l.cancel()
	l.senders.Wait()
	return l.all()
}
