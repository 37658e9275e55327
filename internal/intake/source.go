package intake

import "github.com/belay/belay/internal/model"

// SourceDraft returns the draft of an event that is known to come from the
// source's provider. An event without an id has no key: two real events may
// have the same body.
func SourceDraft(snapshot *model.Snapshot, eventID, eventType string, payload *model.Payload) Draft {
	d := Draft{Message: &model.Message{EventID: eventID, EventType: eventType, Payload: payload}}
	if eventID != "" {
		d.Keys = []model.Key{model.NewKey(snapshot.ID, model.EventKey, eventID)}
	}
	return d
}
