package store

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/model"
)

// ListDeadLetters returns a page of dead letters, by the time they failed: those
// of an endpoint, or else of an application, or with neither all. A deleted
// endpoint's are left out, as nothing can be done about them.
func (s *Store) ListDeadLetters(ctx context.Context, app, endpoint model.ID, f model.Filter, p model.Page) (model.List[*model.DeadLetter], error) {
	scope, args := "", []any(nil)
	if endpoint != 0 {
		scope, args = `d.endpoint_id = $4 AND `, []any{endpoint}
	} else if app != 0 {
		scope, args = `d.app_id = $4 AND `, []any{app}
	}
	list, err := listing[*model.DeadLetter, model.ID]{
		query: `SELECT ` + entryColumns + `, d.dead_id, d.endpoint_id, d.reason,
				(SELECT deleted FROM belay.endpoints WHERE id = d.endpoint_id) +
				(SELECT count(*) FROM belay.pending WHERE endpoint_id = d.endpoint_id AND message_id = d.message_id)
			FROM belay.deliveries d JOIN belay.messages m ON m.id = d.message_id WHERE d.state = 2 AND d.dead_id > 0 AND ` + scope + `{d.dead_id}`,
		args: args, keys: idRange(model.DeadLetterPrefix, p), scan: scanDeadLetter,
		iterator: func(l *model.DeadLetter) string { return model.DeadLetterPrefix.Format(l.ID) },
		keep:     func(l *model.DeadLetter) bool { return l.Delivery != nil && f.Selects(&l.Entry) },
	}.page(ctx, s.session, p)
	if err != nil {
		return list, err
	}
	letters := list.Items
	list.Items = nil
	for _, l := range letters {
		snapshot, err := s.Snapshot(ctx, model.ApplicationPrefix.Format(l.Message.AppID))
		if err == nil && snapshot.Endpoint(l.Delivery.EndpointID) == nil { // made on another node
			snapshot, err = s.CurrentSnapshot(ctx, l.Message.AppID)
		}
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return list, err
		}
		if l.App, l.Endpoint = &snapshot.Application, snapshot.Endpoint(l.Delivery.EndpointID); l.Endpoint == nil {
			continue
		}
		if l.Attempt, err = s.LastAttempt(ctx, l.Message.ID, l.Endpoint.ID); err != nil {
			return list, err
		}
		list.Items = append(list.Items, l)
	}
	return list, nil
}

// scanDeadLetter leaves Delivery nil if it is owed again, or its endpoint is gone.
func scanDeadLetter(row scanner) (*model.DeadLetter, error) {
	l, d := new(model.DeadLetter), &model.Delivery{State: model.Failed}
	var overruled int
	entry, err := scanEntry(wider{row, []any{&l.ID, &d.EndpointID, &d.Reason, &overruled}})
	if err != nil {
		return nil, err
	}
	if l.Entry = *entry; overruled == 0 {
		d.MessageID, d.AppID, l.Delivery = l.Message.ID, l.Message.AppID, d
	}
	return l, nil
}

// LastAttempt returns the latest attempt at a message to an endpoint, or nil.
func (s session) LastAttempt(ctx context.Context, message, endpoint model.ID) (*model.Attempt, error) {
	entry, err := s.scanAttempt(s.row(ctx, selectAttempts+`a.message_id = $1 AND a.endpoint_id + 0 = $2 ORDER BY a.id DESC LIMIT 1`, message, endpoint))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return entry.Attempt, nil
}
