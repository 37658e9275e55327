package signature

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // Providers choose the hash, and HMAC-SHA1 is unbroken.
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"slices"
	"strings"
	"time"
)

const (
	hmacSHA256     = "hmac-sha256"
	hmacSHA512     = "hmac-sha512"
	hmacSHA1       = "hmac-sha1"
	algorithmToken = "token"
	algorithmBasic = "basic"
	algorithmNone  = "none"
)

var hashes = map[string]func() hash.Hash{hmacSHA256: sha256.New, hmacSHA512: sha512.New, hmacSHA1: sha1.New}

// A plan is a checked Scheme, with all its text parsed.
type plan struct {
	algorithm     string
	hash          func() hash.Hash // nil unless the algorithm is an HMAC
	size          int              // of the HMAC, in bytes
	key           Key
	separator     string
	prefix        string
	ed25519Prefix string
	encoding      encoding
	timeFormat    timeFormat
	tolerance     time.Duration
	jsonFormField string
	families      []family // never empty
	legacy        legacyPlan
	standard      bool
}

// A family is the scheme's references under one header prefix.
type family struct {
	signature, timestamp  ref
	id, eventType, action ref
	message               template
}

type legacyPlan struct {
	hash           func() hash.Hash // nil if there is no legacy signature
	header, prefix string
}

func compile(s Scheme) (*plan, error) {
	s.Algorithm = strings.ToLower(s.Algorithm)
	p := &plan{algorithm: s.Algorithm, hash: hashes[s.Algorithm], prefix: s.Signature.Prefix, jsonFormField: s.JSONFormField}
	var (
		f   family
		err error
	)
	if f.id, err = parseRef("id", s.ID, inHeader, inJSON, inForm, inQuery); err != nil {
		return nil, err
	}
	if f.eventType, err = parseRef("type", s.Type, inHeader, inJSON, inForm, inQuery); err != nil {
		return nil, err
	}
	if f.action, err = parseRef("action", s.Action, inHeader, inJSON, inForm, inQuery); err != nil {
		return nil, err
	}
	switch {
	case p.hash != nil:
		err = p.compileHMAC(s, &f)
	case s.Algorithm == algorithmToken, s.Algorithm == algorithmBasic, s.Algorithm == algorithmNone:
		err = p.compileUnsigned(s, &f)
	default:
		err = badField("algorithm", "must be hmac-sha256, hmac-sha512, hmac-sha1, token, basic or none")
	}
	if err != nil {
		return nil, err
	}
	// Ids and types are logged and stored, which a secret or signature must never be.
	if f.signature.place != nowhere && slices.Contains([]ref{f.id, f.eventType, f.action, f.timestamp}, f.signature) {
		return nil, badField("signature.from", "is also named as the id, type, action or timestamp; give each its own place")
	}
	if p.families, err = f.under(s.HeaderFamilies); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *plan) compileHMAC(s Scheme, f *family) (err error) {
	p.size, p.standard = p.hash().Size(), isStandardWebhooks(s)
	p.key = Key{Prefix: s.Key.Prefix, Encoding: strings.ToLower(cmp.Or(s.Key.Encoding, "text"))}
	if keyDecoders[p.key.Encoding] == nil {
		return badField("key.encoding", "must be text, base64 or hex")
	}
	if err = p.compileSignature(s.Signature, f); err != nil {
		return err
	}
	if err = p.compileTimestamp(s.Timestamp, f); err != nil {
		return err
	}
	if f.message, err = parseTemplate(s.Message, f); err != nil {
		return err
	}
	return p.compileLegacy(s.Legacy, f)
}

func (p *plan) compileSignature(s Signature, f *family) (err error) {
	if s.From == "" {
		return badField("signature.from", "is not set; name the header that holds the signature, such as header:X-Signature")
	}
	if f.signature, err = parseRef("signature.from", s.From, inHeader); err != nil {
		return err
	}
	p.separator, p.ed25519Prefix = s.Separator, s.Ed25519Prefix
	p.encoding = encoding(strings.ToLower(cmp.Or(s.Encoding, string(encodingHex))))
	switch {
	case p.encoding != encodingHex && p.encoding != encodingBase64:
		return badField("signature.encoding", "must be hex or base64")
	case !slices.Contains([]string{"", ",", ";", " "}, s.Separator):
		return badField("signature.separator", `must be ",", ";" or " ", or left out if the header holds one signature`)
	case s.Ed25519Prefix != "" && s.Ed25519Prefix == s.Prefix:
		return badField("signature.ed25519_prefix", "must differ from signature.prefix")
	}
	return cmp.Or(
		checkPrefix("signature.prefix", s.Prefix, s.Separator),
		checkPrefix("signature.ed25519_prefix", s.Ed25519Prefix, s.Separator),
	)
}

// checkPrefix refuses a prefix that no header value could start with.
func checkPrefix(field, prefix, separator string) error {
	if hasControl(prefix) || strings.HasPrefix(prefix, " ") {
		return badField(field, "must not start with a space or hold a control character")
	}
	if separator != "" && strings.Contains(prefix, separator) {
		return badField(field, "must not hold the separator")
	}
	return nil
}

func (p *plan) compileTimestamp(t Timestamp, f *family) (err error) {
	if f.timestamp, err = parseRef("timestamp.from", t.From, inHeader, inSignature); err != nil {
		return err
	}
	p.tolerance = t.Tolerance
	p.timeFormat = timeFormat(strings.ToLower(cmp.Or(t.Format, string(unixSeconds))))
	switch {
	case t.From == "" && t.Tolerance > 0:
		return badField("timestamp.tolerance", "has no effect, since this scheme signs no timestamp; remove it or set timestamp.from")
	case t.From != "" && t.Tolerance <= 0 && t.Tolerance != NoTolerance:
		return badField("timestamp.tolerance", "must be above zero, such as 5m; to accept any age, say off")
	case !slices.Contains([]timeFormat{unixSeconds, unixMillis, rfc3339}, p.timeFormat):
		return badField("timestamp.format", "must be s, ms or rfc3339")
	case f.timestamp.place == inSignature && p.separator == "":
		return badField("signature.separator", `is not set, but the timestamp shares the signature header; set it to ",", ";" or " "`)
	case f.timestamp.place == inSignature && (!headerName.MatchString(f.timestamp.name) || strings.HasPrefix(p.prefix, f.timestamp.name+"=")):
		return badField("timestamp.from", "must name a key of its own in the signature header, such as signature:t")
	}
	return nil
}

func (p *plan) compileLegacy(l Legacy, f *family) error {
	if l == (Legacy{}) {
		return nil
	}
	header, err := parseRef("legacy.header", "header:"+l.Header, inHeader)
	if err != nil || header == f.signature {
		return badField("legacy.header", "must be the name of a header other than the signature's")
	}
	p.legacy = legacyPlan{hash: hashes[strings.ToLower(l.Algorithm)], header: header.name, prefix: l.Prefix}
	if p.legacy.hash == nil {
		return badField("legacy.algorithm", "must be hmac-sha256, hmac-sha512 or hmac-sha1")
	}
	return checkPrefix("legacy.prefix", l.Prefix, "")
}

// compileUnsigned handles token, basic and none. A field that they would
// ignore is an error, since its author expects a check that would not happen.
func (p *plan) compileUnsigned(s Scheme, f *family) (err error) {
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"key", s.Key != Key{}},
		{"signature.from", s.Signature.From != "" && s.Algorithm != algorithmToken},
		{"signature.prefix", s.Signature.Prefix != "" && s.Algorithm != algorithmToken},
		{"signature.separator", s.Signature.Separator != ""},
		{"signature.encoding", s.Signature.Encoding != ""},
		{"signature.ed25519_prefix", s.Signature.Ed25519Prefix != ""},
		{"message", s.Message != ""},
		{"timestamp.from", s.Timestamp.From != ""},
		{"timestamp.format", s.Timestamp.Format != ""},
		{"timestamp.tolerance", s.Timestamp.Tolerance > 0},
		{"legacy", s.Legacy != Legacy{}},
	} {
		if field.set {
			return badField(field.name, "has no effect with %s, which signs nothing; remove it", s.Algorithm)
		}
	}
	authorization := ref{inHeader, "Authorization"}
	switch {
	case s.Algorithm == algorithmNone:
	case s.Algorithm == algorithmBasic:
		f.signature, p.prefix = authorization, "Basic "
	case s.Signature.From == "":
		f.signature, p.prefix = authorization, cmp.Or(p.prefix, "Bearer ")
	default:
		f.signature, err = parseRef("signature.from", s.Signature.From, inHeader, inQuery)
	}
	return cmp.Or(err, checkPrefix("signature.prefix", p.prefix, ""))
}

// under returns f once for each header prefix, the first being f's own.
func (f family) under(prefixes []string) ([]family, error) {
	if len(prefixes) == 0 {
		return []family{f}, nil
	}
	own := strings.ToLower(prefixes[0])
	if f.signature.place != inHeader || !strings.HasPrefix(strings.ToLower(f.signature.name), own) {
		return nil, badField("header_families", "must start with the prefix of the signature header; set it to [] if there is only one family")
	}
	families := make([]family, len(prefixes))
	for i, prefix := range prefixes {
		g := &families[i]
		*g = f
		g.message = slices.Clone(f.message)
		refs := []*ref{&g.signature, &g.timestamp, &g.id, &g.eventType, &g.action}
		for j := range g.message {
			refs = append(refs, &g.message[j].header)
		}
		for _, r := range refs {
			rest, ok := strings.CutPrefix(strings.ToLower(r.name), own)
			if !ok || r.place != inHeader {
				continue
			}
			var err error
			if *r, err = parseRef("header_families", "header:"+prefix+rest, inHeader); err != nil {
				return nil, err
			}
		}
	}
	return families, nil
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}
