package signature_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/belay/belay/signature"
)

// fuzzHeader checks that no value of one header panics, that none passes
// without holding the real one's last 20 characters, and that Screen and Verify
// agree on all but a mismatch.
func fuzzHeader(f *testing.F, k *signature.Keyring, name string) {
	good := signed(f, k, "{}", now)
	value := good.Header.Get(name)
	proof := strings.ToLower(value[max(0, len(value)-20):])
	for _, seed := range []string{value, value + "," + value, value + " " + value, value[:len(value)/2], "", ",= ,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		r := good
		r.Header = good.Header.Clone()
		r.Header.Set(name, value)
		verified, screened := verdict(t, k, r), reason(t, k.Screen(r, now))
		if verified == "" && !strings.Contains(strings.ToLower(value), proof) {
			t.Errorf("accepted %q", value)
		}
		if screened != verified && (screened != "" || verified != signature.Mismatch) {
			t.Errorf("Screen says %q, Verify %q", screened, verified)
		}
	})
}

func FuzzStripeSignature(f *testing.F) {
	fuzzHeader(f, keyring(f, "stripe", "", secret), "Stripe-Signature")
}

func FuzzGitHubSignature(f *testing.F) {
	fuzzHeader(f, keyring(f, "github", "", secret), "X-Hub-Signature-256")
}

func FuzzStandardSignature(f *testing.F) {
	fuzzHeader(f, keyring(f, "svix", "", secret), "Webhook-Signature")
}

func FuzzEd25519Signature(f *testing.F) {
	fuzzHeader(f, keyring(f, "svix", "", "whsk_"+strings.Repeat("A", 43)), "Webhook-Signature")
}

func FuzzStandardTimestamp(f *testing.F) {
	fuzzHeader(f, keyring(f, "svix", "", secret), "Webhook-Timestamp")
}

func FuzzAuthorization(f *testing.F) {
	fuzzHeader(f, keyring(f, "basic", "", "user:a long enough password"), "Authorization")
}

func FuzzBody(f *testing.F) {
	f.Add(`{"id":"a","data":[1,{"id":null}]}`)
	f.Add(`{"id":-1.5e3}`)
	k := keyring(f, "stripe", "", secret)
	f.Fuzz(func(t *testing.T, body string) {
		event, err := k.Verify(signed(t, k, body, now), now)
		must(t, err)
		if event.ID != "" && !json.Valid([]byte(strings.TrimPrefix(body, "\ufeff"))) {
			t.Errorf("found id %q in %q, which is not JSON", event.ID, body)
		}
	})
}
