package e2e

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"
)

var (
	payloadDir = flag.String("payloads", "", "a `directory` of GitHub payloads to send too, each named TYPE.json")
	stripeHold = flag.Duration("stripe-hold", 0, "how long to hold the Stripe event by a failed first attempt")
)

const (
	providerSecret    = "whsec_dGhlIHByb3ZpZGVyJ3Mgc2lnbmluZyBzZWNyZXQ="
	destinationSecret = "whsec_dGhlIGRlc3RpbmF0aW9uJ3Mgb3duIHNlY3JldCE="

	// No decoder and encoder would give this back unchanged.
	awkwardJSON = "{ \"z\":1,\t\"id\" : \"evt_1\", \"type\":\"invoice.paid\",\r\n" +
		`"n":9223372036854775807, "f":1.10e+0, "z":"\u00e9é\/<&>\ud83d\ude00" }` + "\n\n"
)

// sourceConfig declares the source "in" with the destination "app". Both
// settings are the inside of a YAML mapping.
func sourceConfig(source, url, destination string) string {
	return fmt.Sprintf("sources: {in: {%s, destinations: {app: {url: %q, %s}}}}\n", source, url, destination)
}

func stripeEvent(body string, at time.Time) event {
	signed := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{Payload: []byte(body), Secret: providerSecret, Timestamp: at})
	return event{body: body, header: http.Header{"Content-Type": {"application/json; charset=utf-8"}, "Stripe-Signature": {signed.Header}}}
}

// standardEvent signs under the headers of a family: "Webhook" or "Svix".
func standardEvent(t testing.TB, family, id, body string, at time.Time) event {
	signature, err := standardLibrary(t, providerSecret).Sign(id, at, []byte(body))
	must(t, err)
	return event{body: body, header: http.Header{
		family + "-Id": {id}, family + "-Timestamp": {strconv.FormatInt(at.Unix(), 10)}, family + "-Signature": {signature},
	}}
}

func standardLibrary(t testing.TB, secret string) *standardwebhooks.Webhook {
	library, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	return library
}

func TestGitHubEventsArriveByteForByteAfterAFailedTry(t *testing.T) {
	events := map[string]event{
		"json":  githubEvent("json", "push", awkwardJSON),
		"large": githubEvent("large", "push", `["`+strings.Repeat("päyload ", 40_000)+`"]`),
		"form": githubEvent("form", "issues", "payload="+url.QueryEscape(awkwardJSON)+"&a=%7e+%20").
			with("Content-Type", "application/x-www-form-urlencoded"),
	}
	if *payloadDir != "" {
		files, _ := filepath.Glob(filepath.Join(*payloadDir, "*.json"))
		if len(files) == 0 {
			t.Fatalf("%s has no .json file", *payloadDir)
		}
		for _, file := range files {
			body, err := os.ReadFile(file)
			must(t, err)
			name := filepath.Base(file)
			eventType, _, _ := strings.Cut(name, ".")
			events[name] = githubEvent(name, eventType, string(body))
		}
	}
	onEachStore(t, func(t *testing.T, database string) {
		app := newReceiver(t, failFirst)
		n := start(t, setup{database: database, config: githubConfig(app.url, "retry: [100ms]", "secret: "+destinationSecret)})
		for _, e := range events {
			n.accept("github", e)
		}
		n.drain()

		tries, webhookIDs := map[string]string{}, map[[2]string]bool{}
		for _, r := range app.all() {
			sent := events[r.id()]
			equal(t, "body", r.body, sent.body)
			for name := range sent.header {
				equal(t, name, r.Header.Get(name), sent.header.Get(name))
			}
			equal(t, "type", r.Header.Get("Belay-Event-Type"), github.WebHookType(r.Request))
			must(t, standardLibrary(t, destinationSecret).Verify([]byte(r.body), r.Header))
			_, err := github.ValidatePayload(&http.Request{Header: r.Header, Body: io.NopCloser(strings.NewReader(r.body))}, []byte(githubSecret))
			must(t, err)
			tries[r.id()] += r.Header.Get("Belay-Attempt")
			webhookIDs[[2]string{r.id(), r.Header.Get("Webhook-Id")}] = true
		}
		for id := range events {
			equal(t, "attempts at "+id, tries[id], "12")
		}
		equal(t, "webhook ids", len(webhookIDs), len(events))
		t.Logf("%d events arrived twice each", len(events))
	})
}

func TestStripesLibraryAcceptsAnOldEvent(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		wait, age, tolerance := 100*time.Millisecond, 10*time.Minute, "1h"
		if *stripeHold > 0 {
			wait, age, tolerance = *stripeHold, 0, "5m"
		}
		app := newReceiver(t, failFirst)
		n := start(t, setup{database: database, config: sourceConfig(
			"provider: stripe, secrets: ["+providerSecret+"], tolerance: "+tolerance,
			app.url, fmt.Sprintf("retry: [%dms], secret: %s", wait.Milliseconds(), destinationSecret))})
		sent := stripeEvent(awkwardJSON, time.Now().Add(-age))
		n.accept("in", sent)
		time.Sleep(*stripeHold)

		got := app.wait(2)[1]
		equal(t, "body", got.body, sent.body)
		equal(t, "verdict on Stripe's own signature",
			stripe.ValidatePayload([]byte(sent.body), sent.header.Get("Stripe-Signature"), providerSecret), stripe.ErrTooOld)
		must(t, stripe.ValidatePayload([]byte(got.body), got.Header.Get("Stripe-Signature"), providerSecret))
		must(t, standardLibrary(t, destinationSecret).Verify([]byte(got.body), got.Header))
	})
}

func TestStandardSourcesKeepTheirIDAndCarryBothSignatures(t *testing.T) {
	for provider, family := range map[string]string{"standard-webhooks": "Webhook", "svix": "Svix"} {
		t.Run(provider, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, database string) {
				app := newReceiver(t, failFirst)
				n := start(t, setup{database: database, config: sourceConfig(
					"provider: "+provider+", secrets: ["+providerSecret+"], tolerance: 1h", app.url, "retry: [50ms], secret: "+destinationSecret)})
				id := "msg_theirs_" + strings.Repeat("x", 2000)
				n.accept("in", standardEvent(t, family, id, awkwardJSON, time.Now().Add(-10*time.Minute)))
				for _, r := range app.wait(2) {
					equal(t, "id", r.Header.Get("Webhook-Id"), id)
					equal(t, "signatures", len(strings.Fields(r.Header.Get("Webhook-Signature"))), 2)
					must(t, standardLibrary(t, providerSecret).Verify([]byte(r.body), r.Header))
					must(t, standardLibrary(t, destinationSecret).Verify([]byte(r.body), r.Header))
					for _, part := range []string{"-Id", "-Timestamp", "-Signature"} {
						equal(t, family+part, fmt.Sprint(r.Header[family+part]), fmt.Sprint(r.Header["Webhook"+part]))
					}
				}
			})
		})
	}
}

func TestWhatIsNotVerifiedGets401AndIsNotStored(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		n := start(t, setup{database: database, config: fmt.Sprintf(`
sources:
	github: {provider: github, secrets: [an-older-secret, %s]}
	stripe: {provider: stripe, secrets: [%s]}
	svix: {provider: svix, secrets: [%[2]s]}
`, githubSecret, providerSecret)})
		const hub = "X-Hub-Signature-256"
		good, now := push("1"), time.Now()
		paid := stripeEvent(awkwardJSON, now)
		stripeSignature := paid.header.Get("Stripe-Signature")
		for name, e := range map[string]event{
			"github missing":   good.with(hub),
			"github malformed": good.with(hub, "sha256=zz"),
			"github repeated":  good.with(hub, good.header.Get(hub), good.header.Get(hub)),
			"github altered":   {good.header, good.body + " "},
			"stripe old":       stripeEvent(awkwardJSON, now.Add(-6*time.Minute)),
			"stripe early":     stripeEvent(awkwardJSON, now.Add(8*time.Minute)),
			"stripe v0":        paid.with("Stripe-Signature", strings.Replace(stripeSignature, "v1=", "v0=", 1)),
			"svix old":         standardEvent(t, "Svix", "1", "{}", now.Add(-6*time.Minute)),
			"svix other id":    standardEvent(t, "Svix", "1", "{}", now).with("Svix-Id", "2"),
		} {
			equal(t, name, n.send(strings.Fields(name)[0], e).status, http.StatusUnauthorized)
		}
		equal(t, "messages", n.count("messages"), 0)

		// A refusal marks nothing as seen, and every signature meets every secret.
		wrong := ",v1=" + strings.Repeat("0", 64)
		n.accept("github", good)
		n.accept("stripe", paid.with("Stripe-Signature", strings.Replace(stripeSignature, ",", wrong+",", 1)+wrong))
		equal(t, "messages", n.count("messages"), 2)
	})
}

func TestAConfiguredHMACIsMadeAfresh(t *testing.T) {
	t.Parallel()
	app := newReceiver(t, nil)
	n := start(t, setup{config: sourceConfig(`provider: hmac, secrets: [`+githubSecret+`], tolerance: 1h, scheme: {
		signature: {from: "header:X-Mac", prefix: "sha256="}, timestamp: {from: "header:X-Time"}, message: "{timestamp}.{body}"}`, app.url, "")})
	mac := func(at string) string { return githubEvent("", "", at+".body").header.Get("X-Hub-Signature-256") }
	then := strconv.FormatInt(time.Now().Add(-10*time.Minute).Unix(), 10)
	n.accept("in", event{body: "body", header: http.Header{"X-Mac": {mac(then)}, "X-Time": {then}}})

	got := app.wait(1)[0].Header
	if got.Get("X-Time") <= then {
		t.Errorf("the timestamp is %s, and was %s", got.Get("X-Time"), then)
	}
	equal(t, "signature", got.Get("X-Mac"), mac(got.Get("X-Time")))
}
