package intake

import (
	"net/http"
	"strings"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// SourceDraft returns the draft of an event that was read from the provider's log.
func SourceDraft(snapshot *model.Snapshot, eventID, eventType string, payload *model.Payload) (Draft, error) {
	keys, err := snapshot.SourceKeys(time.Now())
	if err != nil {
		return Draft{}, err
	}
	r := schemes.Request{Header: http.Header{}, Body: payload.Body}
	for name, value := range payload.Headers.All() {
		r.Header.Add(name, value)
	}
	return VerifiedDraft(snapshot, keys, r, schemes.Event{ID: eventID, Type: eventType}, payload), nil
}

// VerifiedDraft returns the draft of a request that is known to come from the
// source's provider, under the source's contract. An event without an id has
// no key of its own: two real events may have the same body.
func VerifiedDraft(snapshot *model.Snapshot, keys *model.Keyring, r schemes.Request, event schemes.Event, payload *model.Payload) Draft {
	m := &model.Message{AppID: snapshot.ID, EventID: event.ID, EventType: Clip(event.Type), Action: Clip(event.Action), Payload: payload}
	// A Standard Webhooks id is sent on as the webhook-id, so it must stay whole.
	if !keys.StandardWebhooks() {
		m.EventID = Clip(event.ID)
	}
	m.SetKinds(keys.Kinds(r))

	d := Draft{Message: m}
	if event.ID != "" {
		d.Keys = []model.Key{model.NewKey(snapshot.ID, model.EventKey, event.ID)}
	}
	if event.Nonce != "" {
		d.Bind = new(model.NewKey(snapshot.ID, model.NonceKey, event.Nonce))
		// Its bound key keeps the event key's lifetime, after which the same body is refused too.
		d.Bind.Lifetime = max(d.Bind.Lifetime, keys.NonceLife())
	}
	d.withholdLateCopies(snapshot, keys.Keyring, r)
	d.applyContract(snapshot, keys.Keyring, r)
	for _, key := range d.keys() {
		if key.Kind != model.EventKey || m.EventID != event.ID {
			m.OtherKeys = append(m.OtherKeys, key.Hash[:])
		}
	}
	return d
}

// Clip shortens a provider's text to what is worth storing, logging and sending
// in a header. Dedupe uses the whole.
func Clip(text string) string {
	const limit = 1024
	if len(text) > limit {
		return strings.Clone(text[:limit])
	}
	return text
}
