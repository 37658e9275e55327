package model

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/signature"
)

// Keys are the secrets in force at some moment, ready to sign and verify.
type Keys struct {
	*signature.Keyring
	secrets []string
	headers []string
	until   time.Time
}

var standardWebhooks, _ = signature.Lookup("standard-webhooks")

// CheckSigningSecret reports whether an endpoint can sign with secret.
func CheckSigningSecret(secret string) error {
	keyring, err := signature.New(standardWebhooks, secret)
	if err != nil {
		return err
	}
	if !keyring.CanSign() {
		return errors.New("a public key cannot sign: give a whsec_ secret or a whsk_ private key")
	}
	return nil
}

// Carries reports whether the header with this canonical name is one that
// signing makes afresh.
func (k *Keys) Carries(header string) bool { return slices.Contains(k.headers, header) }

// secretMark stands in a stored header or query where the source's secret
// stood. HTTP allows it in neither, so a caller cannot forge one.
const secretMark = "\x00"

// Mask returns a header's value in a form that can be stored: without any
// secret that stands in it alone, or after a word such as "Token".
func (k *Keys) Mask(value string) string {
	for _, secret := range k.secrets {
		if head, ok := strings.CutSuffix(value, secret); ok && (head == "" || strings.ContainsAny(head[len(head)-1:], " =:")) {
			return head + secretMark
		}
	}
	return value
}

// Unmask undoes Mask, with the current secret. It may be called on nil.
func (k *Keys) Unmask(value string) string {
	if head, ok := strings.CutSuffix(value, secretMark); ok {
		return head + k.current()
	}
	return value
}

// MaskQuery is Mask for the values in a raw query.
func (k *Keys) MaskQuery(query string) string {
	if query == "" {
		return ""
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		head := pair[:strings.IndexByte(pair, '=')+1]
		raw := pair[len(head):]
		if value, _ := url.QueryUnescape(raw); slices.Contains(k.secrets, value) || slices.Contains(k.secrets, raw) {
			pairs[i] = head + secretMark
		}
	}
	return strings.Join(pairs, "&")
}

// UnmaskQuery undoes MaskQuery, with the current secret.
func (k *Keys) UnmaskQuery(query string) string {
	if !strings.Contains(query, secretMark) {
		return query
	}
	return strings.ReplaceAll(query, secretMark, url.QueryEscape(k.current()))
}

func (k *Keys) current() string {
	if k == nil || len(k.secrets) == 0 {
		return ""
	}
	return k.secrets[0]
}
