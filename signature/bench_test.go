package signature_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/belay/belay/signature"
)

// eachSize runs a benchmark on events whose type comes last, as Stripe's does.
func eachSize(b *testing.B, name string, run func(b *testing.B, body string)) {
	const item = `{"id":"il_1MtHbELkdIwHu7ix","amount":1099,"currency":"usd","description":"One month of the team plan","proration":false},`
	for _, size := range []struct {
		name  string
		bytes int
	}{{"1KiB", 1 << 10}, {"1MiB", 1 << 20}} {
		body := `{"action":"opened","id":"evt_1","data":[` + strings.Repeat(item, size.bytes/len(item)-1) + `{}],"type":"invoice.paid"}`
		body += strings.Repeat(" ", size.bytes-len(body))
		b.Run(name+"/"+size.name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			run(b, body)
		})
	}
}

func eachScheme(b *testing.B, run func(k *signature.Keyring, r signature.Request) error) {
	private, _ := signature.NewKeyPair()
	for _, c := range []struct{ name, provider, overrides, secret string }{
		{"stripe", "stripe", "", secret},
		{"github", "github", "", secret},
		{"standard-webhooks", "standard-webhooks", "", secret},
		{"v1a", "standard-webhooks", "", private},
		{"hmac", "hmac", `{"signature":{"from":"header:Sig"}}`, secret},
	} {
		k := keyring(b, c.provider, c.overrides, c.secret)
		eachSize(b, c.name, func(b *testing.B, body string) {
			r := signed(b, k, body, now)
			for b.Loop() {
				if err := run(k, r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkVerify(b *testing.B) {
	eachScheme(b, func(k *signature.Keyring, r signature.Request) error {
		_, err := k.Verify(r, now)
		return err
	})
}

func BenchmarkSign(b *testing.B) {
	eachScheme(b, func(k *signature.Keyring, r signature.Request) error { return k.Sign(r, now) })
}

func BenchmarkBareHMAC(b *testing.B) {
	eachSize(b, "sha256", func(b *testing.B, body string) {
		data := []byte(body)
		for b.Loop() {
			mac := hmac.New(sha256.New, []byte(secret))
			mac.Write(data)
			mac.Sum(nil)
		}
	})
}
