package signature

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"strings"
	"time"
)

// Verify checks that r was sent by a holder of one of the secrets, at a time
// close enough to now, and says which event it is. Every error is an [*Error].
// What the body holds is never a reason to refuse it.
func (k *Keyring) Verify(r Request, now time.Time) (Event, error) {
	s := getScratch()
	defer scratches.Put(s)
	c, err := k.screen(s, r, now)
	if err != nil {
		return Event{}, err
	}
	if k.hash != nil {
		if c.event.Key, err = k.matchSignature(s, c, r); err != nil {
			return Event{}, err
		}
	}
	c.event.readBody(c.family, r.Body, k.jsonFormField)
	return c.event, nil
}

// Screen makes those checks of [Keyring.Verify] that need no body, so that a
// server can refuse a request before reading it. Passing proves nothing.
func (k *Keyring) Screen(r Request, now time.Time) error {
	s := getScratch()
	defer scratches.Put(s)
	_, err := k.screen(s, r, now)
	return err
}

// A claim is what a request says of itself ahead of its body.
type claim struct {
	family    *family
	entries   []entry
	timestamp string
	event     Event
}

func (k *Keyring) screen(s *scratch, r Request, now time.Time) (c claim, err error) {
	c.family = k.family(r.Header)
	switch {
	case k.hash != nil:
		c.entries, c.timestamp, err = k.readSignatures(s, c.family, r, now)
	case k.algorithm != algorithmNone:
		c.event.Key, err = k.matchToken(c.family.signature, r)
	}
	if err == nil {
		err = c.event.readHead(c.family, r)
	}
	return c, err
}

// readSignatures returns a request's signatures and its checked timestamp.
func (k *Keyring) readSignatures(s *scratch, f *family, r Request, now time.Time) ([]entry, string, error) {
	header, err := f.signature.required(r)
	if err != nil {
		return nil, "", err
	}
	entries, timestamp, err := k.parseSignatures(s.entries[:0], header, f)
	if err != nil {
		return nil, "", err
	}
	switch f.timestamp.place {
	case inSignature:
		err = k.checkTimestamp(timestamp, f.signature, now)
	case inHeader:
		if timestamp, err = f.timestamp.required(r); err == nil {
			err = k.checkTimestamp(timestamp, f.timestamp, now)
		}
	}
	if err != nil {
		return nil, "", err
	}
	return entries, timestamp, f.message.check(r)
}

// matchSignature returns the index of the first key that made one of the
// claim's signatures.
func (k *Keyring) matchSignature(s *scratch, c claim, r Request) (int, error) {
	m := c.family.message.render(s.text[:0], r, c.timestamp)
	var joined []byte
	for i, key := range k.keys {
		var sum []byte
		for j := range c.entries {
			switch e := &c.entries[j]; {
			case !e.ed25519 && key.mac != nil:
				if sum == nil {
					sum = key.mac.appendSum(s.sum[:0], m)
				}
				if hmac.Equal(sum, e.signature()) {
					return i, nil
				}
			case e.ed25519 && key.public != nil:
				if joined == nil {
					joined = m.joined()
				}
				if ed25519.Verify(key.public, joined, e.signature()) {
					return i, nil
				}
			}
		}
	}
	return 0, refuse(Mismatch, "no signature in %s matches; check that the secret is this endpoint's, and that nothing changes the body on its way", c.family.signature)
}

// matchToken returns the index of the secret that the request carries.
func (k *Keyring) matchToken(from ref, r Request) (int, error) {
	value, err := from.required(r)
	if err != nil {
		return 0, err
	}
	// HTTP ignores the case of "Basic" and "Bearer", and extra spaces after them.
	n := len(k.prefix)
	if len(value) < n || !strings.EqualFold(value[:n], k.prefix) {
		return 0, refuse(MalformedHeader, "%s does not start with %q", from, k.prefix)
	}
	digest := sha256.Sum256([]byte(strings.TrimLeft(value[n:], " ")))
	for i, key := range k.keys {
		if hmac.Equal(digest[:], key.tokenDigest[:]) {
			return i, nil
		}
	}
	return 0, refuse(Mismatch, "%s matches no secret; check that the sender has the current one", from)
}
