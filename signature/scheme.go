// Package signature verifies and signs webhooks the way their providers do.
//
// A [Scheme] describes one provider as plain data, and [Lookup] returns the
// built-in ones. [New] binds a scheme to its secrets; the resulting [Keyring]
// verifies and signs raw request bytes.
//
// The package does no I/O and knows nothing of storage or of the rest of Belay.
package signature

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A Scheme says how a provider proves that it sent a request, and where the
// event's id and type are. It survives a round trip through JSON, and JSON
// decoded over a preset changes only the fields that it names.
//
// Values in a request are named by references:
//
//	header:NAME     a request header
//	query:NAME      a query parameter
//	json:a.b.0      a string or number in the JSON body, by keys and indexes
//	form:NAME       a field of a URL-encoded body
//	signature:KEY   the entry KEY=value in the signature header
type Scheme struct {
	Name string `json:"name"`
	// Algorithm is hmac-sha256, hmac-sha512, hmac-sha1, token, basic or none.
	Algorithm string    `json:"algorithm"`
	Key       Key       `json:"key,omitzero"`
	Signature Signature `json:"signature,omitzero"`
	// Message is what an HMAC covers: literal text with {body}, and any of
	// {timestamp}, {id}, {method}, {url} and {header:NAME}.
	Message   string    `json:"message,omitempty"`
	Timestamp Timestamp `json:"timestamp,omitzero"`

	// ID, Type and Action are optional references to the fields of [Event].
	ID     string `json:"id,omitempty"`
	Type   string `json:"type,omitempty"`
	Action string `json:"action,omitempty"`
	// JSONFormField names the field that json references read when the body
	// is a URL-encoded form.
	JSONFormField string `json:"json_form_field,omitempty"`

	// HeaderFamilies lists the prefixes under which the scheme's headers may
	// come, starting with the one that the references use. A request is read
	// in the first family of which it has a header, and in that family alone.
	HeaderFamilies []string `json:"header_families,omitempty"`
	Legacy         Legacy   `json:"legacy,omitzero"`
}

// Key says how a secret becomes an HMAC key.
type Key struct {
	// Prefix is dropped from the secret if it is there.
	Prefix string `json:"prefix,omitempty"`
	// Encoding is text (the default), base64 or hex.
	Encoding string `json:"encoding,omitempty"`
}

// Signature says where the proof is and how it is written.
type Signature struct {
	// From is a header reference. A token may also come from the query, and
	// without From is read as "Authorization: Bearer <secret>".
	From string `json:"from,omitempty"`
	// Separator is ",", ";" or " " if the header is a list.
	Separator string `json:"separator,omitempty"`
	// Prefix starts each signature. Entries without it are skipped.
	Prefix string `json:"prefix,omitempty"`
	// Encoding is hex (the default) or base64.
	Encoding string `json:"encoding,omitempty"`
	// Ed25519Prefix, if set, starts the entries that are Ed25519 signatures
	// of the message, and lets whpk_ and whsk_ keys serve as secrets.
	Ed25519Prefix string `json:"ed25519_prefix,omitempty"`
}

// Legacy is a second signature of the same message that the provider sends for
// old receivers. [Keyring.Sign] makes it; it is never verified.
type Legacy struct {
	Algorithm string `json:"algorithm,omitempty"`
	Header    string `json:"header,omitempty"`
	Prefix    string `json:"prefix,omitempty"`
}

const (
	// DefaultTolerance is the window that the providers' own libraries use.
	DefaultTolerance = 5 * time.Minute
	// NoTolerance turns the window off. The timestamp is still signed.
	NoTolerance time.Duration = -1
)

// Timestamp says where the signed time is and how far off it may be.
type Timestamp struct {
	// From is a header or signature reference, or empty if no time is signed.
	From string `json:"from,omitempty"`
	// Format is s (Unix seconds, the default), ms or rfc3339.
	Format string `json:"format,omitempty"`
	// Tolerance is the greatest distance from now, either way, or
	// [NoTolerance]. With From set, zero is an error. In JSON it is text such
	// as "5m" or "off", and [DefaultTolerance] if left out.
	Tolerance time.Duration `json:"tolerance,omitempty"`
}

// timestampJSON is a Timestamp with its tolerance as people write it.
type timestampJSON struct {
	From      string          `json:"from,omitempty"`
	Format    string          `json:"format,omitempty"`
	Tolerance json.RawMessage `json:"tolerance,omitempty"`
}

// MarshalJSON writes the tolerance as text.
func (t Timestamp) MarshalJSON() ([]byte, error) {
	out := timestampJSON{From: t.From, Format: t.Format}
	switch {
	case t.Tolerance == NoTolerance:
		out.Tolerance = []byte(`"off"`)
	case t.Tolerance != 0 || t.From != "":
		out.Tolerance = fmt.Appendf(nil, "%q", t.Tolerance)
	}
	return json.Marshal(out)
}

// UnmarshalJSON changes the fields that data names, and refuses unknown ones.
func (t *Timestamp) UnmarshalJSON(data []byte) error {
	in := timestampJSON{From: t.From, Format: t.Format}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&in); err != nil {
		return fmt.Errorf("timestamp: %w", err)
	}
	t.From, t.Format = in.From, in.Format

	switch text := strings.Trim(string(in.Tolerance), `"`); {
	case in.Tolerance == nil:
		if t.From != "" && t.Tolerance == 0 {
			t.Tolerance = DefaultTolerance
		}
	case strings.EqualFold(text, "off"):
		t.Tolerance = NoTolerance
	default:
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return badField("timestamp.tolerance", "must be a duration such as 5m, or off")
		}
		t.Tolerance = d
	}
	return nil
}

// Validate reports the scheme's first mistake as a [*SchemeError].
func (s Scheme) Validate() error {
	_, err := compile(s)
	return err
}
