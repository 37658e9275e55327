package model

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/belay/belay/internal/schemes"
)

// A Keyring holds the secrets in force at some moment, ready to sign and verify.
type Keyring struct {
	*schemes.Keyring
	secrets []string
	headers []string
	until   time.Time
	ids     []ID // of the secrets in force
	lapsed  bool
}

// SecretID returns the ID of the secret that verified an event, or zero if it took none.
func (k *Keyring) SecretID(event schemes.Event) ID {
	if len(k.ids) == 0 {
		return 0
	}
	return k.ids[event.Key]
}

// Lapsed reports whether every secret has expired or been revoked. The keys
// then verify nothing. They still sign, with the first secret, so that what is
// waiting goes out in a form that its handler knows.
func (k *Keyring) Lapsed() bool { return k.lapsed }

// ErrLapsed is the answer of lapsed keys to any request.
var ErrLapsed = errors.New("every secret of this source has expired or been revoked")

// Verify is VerifyWith for a scheme that needs no network.
func (k *Keyring) Verify(r schemes.Request, now time.Time) (schemes.Event, error) {
	return k.VerifyWith(context.Background(), nil, r, now)
}

// VerifyWith is the keyring's, unless the keys have lapsed.
func (k *Keyring) VerifyWith(ctx context.Context, remote *schemes.Remote, r schemes.Request, now time.Time) (schemes.Event, error) {
	if k.lapsed {
		return schemes.Event{}, ErrLapsed
	}
	return k.Keyring.VerifyWith(ctx, remote, r, now)
}

func newKeyring(keyring *schemes.Keyring, secrets []string, until time.Time) *Keyring {
	if !keyring.Confidential() {
		secrets = nil // a topic's name in a header is no secret, and must not become another's
	}
	return &Keyring{Keyring: keyring, secrets: secrets, headers: keyring.Headers(), until: until}
}

// SignedURL returns the source's URL as its provider wrote it.
func (s *Source) SignedURL(publicURL string, trailingSlash bool, query string) string {
	url := s.URL(publicURL, query)
	if trailingSlash {
		path := s.URL(publicURL, "")
		return path + "/" + url[len(path):]
	}
	return url
}

var (
	standardWebhooks, _ = schemes.Lookup("standard-webhooks")
	// signer is what every endpoint's keyring is made from.
	signer, _ = schemes.New(standardWebhooks, schemes.NewSecret())
)

// CheckSigningSecret reports whether an endpoint can sign with secret.
func CheckSigningSecret(secret string) error {
	keyring, err := signer.WithSecrets(secret)
	if err != nil {
		return err
	}
	if !keyring.CanSign() {
		return errors.New("a public key cannot sign: give a whsec_ secret or a whsk_ private key")
	}
	return nil
}

// Carries reports whether the header with this canonical name is one that
// signing makes afresh, or that is unsafe to pass on.
func (k *Keyring) Carries(header string) bool { return slices.Contains(k.headers, header) }

// secretMark stands in a stored header or query where the source's secret
// stood. HTTP allows it in neither, so a caller cannot forge one.
const secretMark = "\x00"

// Mask returns a header's value in a form that can be stored: without the
// source's secrets, wherever in it they stand.
func (k *Keyring) Mask(value string) string {
	for _, secret := range k.secrets {
		value = mask(value, secret)
	}
	return value
}

// mask takes a short secret out only where it is a word, since it may well turn
// up inside another by chance.
func mask(text, secret string) string {
	const unlikely = 8
	if len(secret) >= unlikely || !strings.Contains(text, secret) {
		return strings.ReplaceAll(text, secret, secretMark)
	}
	inWord := func(c byte) bool { return unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) }
	parts := strings.Split(text, secret)
	var masked strings.Builder
	for i, part := range parts[1:] {
		before := parts[i]
		masked.WriteString(before)
		if before != "" && inWord(before[len(before)-1]) || part != "" && inWord(part[0]) {
			masked.WriteString(secret)
		} else {
			masked.WriteString(secretMark)
		}
	}
	return masked.String() + parts[len(parts)-1]
}

// Unmask undoes Mask, with the current secret. It may be called on nil.
func (k *Keyring) Unmask(value string) string {
	return strings.ReplaceAll(value, secretMark, k.current())
}

// MaskQuery is Mask for a raw query, in which a secret may be percent-encoded.
func (k *Keyring) MaskQuery(query string) string {
	if query == "" {
		return ""
	}
	pairs := strings.Split(k.Mask(query), "&")
	for i, pair := range pairs {
		head := pair[:strings.IndexByte(pair, '=')+1]
		for _, unescape := range []func(string) (string, error){url.QueryUnescape, url.PathUnescape} {
			value, _ := unescape(pair[len(head):])
			if masked := k.Mask(value); masked != value {
				pairs[i] = head + strings.ReplaceAll(url.QueryEscape(masked), "%00", secretMark)
			}
		}
	}
	return strings.Join(pairs, "&")
}

// UnmaskQuery undoes MaskQuery, with the current secret.
func (k *Keyring) UnmaskQuery(query string) string {
	if !strings.Contains(query, secretMark) {
		return query
	}
	return strings.ReplaceAll(query, secretMark, url.QueryEscape(k.current()))
}

func (k *Keyring) current() string {
	if k == nil || len(k.secrets) == 0 {
		return ""
	}
	return k.secrets[0]
}
