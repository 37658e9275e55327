package model

import (
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// KeyKind says what a dedupe key was made from. The values are stored.
type KeyKind byte

const (
	// EventKey is a provider's event id or a sender's eventId.
	EventKey KeyKind = 'e'
	// IdempotencyKey is the idempotency-key of a call to send.
	IdempotencyKey KeyKind = 'i'
	// NonceKey is a value that a provider signs where it does not sign the body.
	NonceKey KeyKind = 'n'
	// BoundKey is a nonce together with the body that it came with.
	BoundKey KeyKind = 'b'
	// LikenessKey is what two messages share if they are probably one event. The
	// second is stored all the same, and withheld.
	LikenessKey KeyKind = 'l'
	// OutboxKey is the identity of a row in an outbox.
	OutboxKey KeyKind = 'o'
)

// Lifetime returns how long a key of this kind turns repeats away, unless it is told otherwise.
func (k KeyKind) Lifetime() time.Duration {
	if k == IdempotencyKey {
		return 24 * time.Hour
	}
	return 35 * 24 * time.Hour // Stripe can resend for 30 days
}

// A Key admits one message to an application, and no second.
type Key struct {
	Kind KeyKind
	// Hash is a digest of kind and value, then the application. In that order one
	// range of the index finds an event id in every application.
	Hash     [20]byte
	Lifetime time.Duration
	Passive  bool // it is taken if it is free, and counts only against later messages
}

// NewKey returns the key for value within an application.
func NewKey(app ID, kind KeyKind, value string) Key {
	key := Key{Kind: kind, Lifetime: kind.Lifetime()}
	sum := sha256.Sum256(append([]byte{byte(kind)}, value...))
	copy(key.Hash[:12], sum[:])
	binary.BigEndian.PutUint64(key.Hash[12:], uint64(app))
	return key
}
