package e2e

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	stripe "github.com/stripe/stripe-go/v85/webhook"
	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
)

// faultyReceiver verifies Standard Webhooks by hand, and is right but for one fault.
func faultyReceiver(fault string) script {
	var seen sync.Map
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(providerSecret, "whsec_"))
	verified := func(r request) bool {
		body, signatures := r.body, strings.Fields(r.Header.Get("Webhook-Signature"))
		switch {
		case fault == "verifies nothing", fault == "verifies only if signed" && len(signatures) == 0:
			return true
		case fault == "trims":
			body = strings.TrimSpace(body)
		case fault == "compacts":
			var compact bytes.Buffer
			_ = json.Compact(&compact, []byte(body)) // it is JSON
			body = compact.String()
		case fault == "normalizes":
			body = norm.NFC.String(body)
		case fault == "reads the first signature":
			signatures = signatures[:min(1, len(signatures))]
		case fault == "reads the last signature":
			signatures = signatures[max(0, len(signatures)-1):]
		case fault == "signs the body it expects":
			body = strings.ReplaceAll(body, "belay-forged", "belay-sample")
		}
		timestamp := r.Header.Get("Webhook-Timestamp")
		seconds, _ := strconv.ParseInt(timestamp, 10, 64)
		if age := time.Since(time.Unix(seconds, 0)); age > 5*time.Minute && fault != "takes old" || age < -5*time.Minute && fault != "takes future" {
			return false
		}
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(r.Header.Get("Webhook-Id") + "." + timestamp + "." + body))
		want := base64.StdEncoding.EncodeToString(mac.Sum(nil))
		return slices.ContainsFunc(signatures, func(s string) bool {
			version, got, _ := strings.Cut(s, ",")
			return (version == "v1" || fault == "takes any version") && (got == want || fault == "compares only lengths" && len(got) == len(want))
		})
	}
	return func(w http.ResponseWriter, r request) {
		if fault == "throws if unsigned" && r.Header.Get("Webhook-Signature") == "" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		} else if !verified(r) || fault == "refuses all" {
			http.Error(w, "\x1b[2J", http.StatusUnauthorized)
			return
		}
		_, repeat := seen.LoadOrStore(r.Header.Get("Webhook-Id"), true)
		switch {
		case repeat && fault == "refuses repeats":
			w.WriteHeader(http.StatusConflict)
		case repeat && fault == "is slow":
			time.Sleep(20 * time.Millisecond)
		case fault == "refuses other types" && gjson.Get(r.body, "type").Str != "invoice.paid":
			w.WriteHeader(http.StatusBadRequest)
		case fault == "redirects":
			http.Redirect(w, r.Request, "/login", http.StatusFound)
		}
	}
}

// casesThat returns the names of the cases with an outcome, in a report in JSON.
func casesThat(outcome string, r offlineResult) string {
	var names []string
	for _, c := range gjson.Get(r.out, "cases").Array() {
		if c.Get("outcome").Str == outcome {
			names = append(names, c.Get("case").Str)
		}
	}
	return strings.Join(names, " ")
}

func TestCheckCatchesEachFaultByItsOwnCase(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]string{
		"none":                      "",
		"refuses all":               "valid",
		"redirects":                 "valid",
		"signs the body it expects": "altered_body",
		"compares only lengths":     "altered_body wrong_signature",
		"verifies only if signed":   "missing_signature",
		"throws if unsigned":        "missing_signature",
		"takes old":                 "old_timestamp",
		"takes future":              "future_timestamp",
		"takes any version":         "v0_signature",
		"reads the first signature": "rotation",
		"reads the last signature":  "rotation",
		"refuses repeats":           "duplicate",
		"refuses other types":       "unknown_type",
		"trims":                     "white_space",
		"compacts":                  "white_space",
		"normalizes":                "unicode",
		"is slow":                   "time",
		"verifies nothing":          "altered_body wrong_signature missing_signature old_timestamp future_timestamp v0_signature",
	} {
		t.Run(fault, func(t *testing.T) {
			limit := patience
			if fault == "is slow" {
				limit = 19 * time.Millisecond
			}
			r := offline{env: []string{"SECRET=" + providerSecret}}.run(t,
				"check", "--secret-env", "SECRET", "--max-time", limit.String(), "--json", newReceiver(t, faultyReceiver(fault)).url)
			r.want(t, min(len(want), 1))
			equal(t, "failed", casesThat("fail", r), want)
			equal(t, "failures with advice", len(gjson.Get(r.out, "cases.#.advice").Array()), len(strings.Fields(want)))
			equal(t, "some are skipped", casesThat("skip", r) != "", want == "valid")
			equal(t, "not applicable", casesThat("n/a", r), "")
		})
	}
}

func TestCheckReportsLikeATestRun(t *testing.T) {
	t.Parallel()
	check := func(fault string) offlineResult {
		return offline{}.run(t, "check", "--secret", providerSecret, "--max-time", "1m", newReceiver(t, faultyReceiver(fault)).url)
	}
	check("none").want(t, 0, "pass  accepts a valid event", "13 passed, 0 failed\n")
	check("takes old").want(t, 1, "FAIL  refuses an old timestamp", "Refuse a timestamp more than 5m0s old", "12 passed, 1 failed\n")
	lacks(t, "the report", check("refuses all").want(t, 1, "12 skipped").out, "\x1b")
	offline{}.run(t, "check", "--secret", providerSecret, "--timeout", "50ms", newReceiver(t, hang).url).want(t, 1, "no answer within 50ms")
	offline{}.run(t, "check", "--secret", providerSecret, "--type", "a\"b", "http://127.0.0.1:1").want(t, 2, "letters, digits")
}

func TestCheckPassesReceiversBuiltOnTheProvidersLibraries(t *testing.T) {
	t.Parallel()
	for provider, c := range map[string]struct {
		verify               func(request) error
		warned, inapplicable string
	}{
		"standard-webhooks": {verify: func(r request) error { return standardLibrary(t, providerSecret).Verify([]byte(r.body), r.Header) }},
		"stripe": {warned: "future_timestamp", verify: func(r request) error {
			_, err := stripe.ConstructEvent([]byte(r.body), r.Header.Get("Stripe-Signature"), providerSecret)
			return err
		}},
		"github": {inapplicable: "old_timestamp future_timestamp v0_signature rotation", verify: func(r request) error {
			_, err := github.ValidatePayload(&http.Request{Header: r.Header, Body: io.NopCloser(strings.NewReader(r.body))}, []byte(providerSecret))
			return err
		}},
	} {
		app := newReceiver(t, func(w http.ResponseWriter, r request) {
			if c.verify(r) != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		args := []string{"check", "--provider", provider, "--secret", providerSecret, "--max-time", "1m", "--json", app.url}
		r := offline{}.run(t, args...).want(t, 0)
		equal(t, provider+" warned", casesThat("warn", r), c.warned)
		equal(t, provider+" not applicable", casesThat("n/a", r), c.inapplicable)
		equal(t, provider+" failed if strict", casesThat("fail", offline{}.run(t, append(args, "--strict")...)), c.warned)
	}
}
