package manage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// Health is whether an endpoint's deliveries flow, and if not, why.
type Health struct {
	model.Health
	Endpoint *model.Endpoint
	// OldestDue is when the delivery that has waited longest fell due, or zero if none is due.
	OldestDue time.Time
}

// Health returns an endpoint's health.
func (c *Caller) Health(ctx context.Context, ref EndpointRef) (h Health, err error) {
	if h.Endpoint, err = c.Endpoint(ctx, ref); err != nil {
		return h, err
	}
	if h.Health, err = c.db.Health(ctx, h.Endpoint.ID); err != nil {
		return h, err
	}
	now := time.Now()
	if !h.SlowedUntil.After(now) {
		h.SlowedUntil = time.Time{}
	}
	due, err := c.db.Pending(ctx, h.Endpoint.ID, now, 1)
	if len(due) > 0 {
		h.OldestDue = due[0].DueAt
	}
	return h, err
}

// SetPaused pauses or resumes an endpoint. That is state and not a setting, so
// it is allowed on a declared destination too.
func (c *Caller) SetPaused(ctx context.Context, ref EndpointRef, paused bool) (*model.Endpoint, error) {
	return changed(ctx, c, func(c *Caller) (*model.Endpoint, error) {
		app, e, err := c.endpoint(ctx, EditEndpoints, ref)
		if err == nil && e.Paused != paused {
			e.Paused = paused
			verb := "resume"
			if paused {
				verb = "pause"
			}
			err = cmp.Or(c.tx.PutEndpoint(ctx, e), c.didTo(ctx, e, verb, ""))
		}
		return c.shown(app, e), err
	})
}

// ListBlockedKeys returns a page of the ordering keys that an endpoint's dead letters block.
func (c *Caller) ListBlockedKeys(ctx context.Context, ref EndpointRef, p model.Page) (model.List[model.BlockedKey], error) {
	e, err := c.Endpoint(ctx, ref)
	if err != nil {
		return model.List[model.BlockedKey]{}, err
	}
	return listed(c.db.ListBlockedKeys(ctx, e.ID, p))
}

// Resend owes an endpoint one more attempt at a message, whatever it subscribes
// to. A dead letter that blocks its ordering key gets a whole new schedule.
func (c *Caller) Resend(ctx context.Context, ref MessageRef, endpoint string) error {
	return c.intervene(ctx, "message.resend", ref, endpoint, func(tx *store.Change, m *model.Message, e *model.Endpoint) error {
		if e.Origin == model.Retired {
			return editable(e.Origin, e.Label())
		}
		if m.Hold != model.NotHeld {
			return refuse(Conflict, "%s cannot be sent: %s", m.PublicID(), m.Hold.Reason())
		}
		switch err := tx.Resend(ctx, e, m.ID); {
		case errors.Is(err, store.ErrNotFound):
			return refuse(Conflict, "the content of %s has been erased, so it cannot be sent again", m.PublicID())
		case errors.Is(err, store.ErrBlocked):
			return refuse(Conflict, "%s cannot go yet: %s; resend or discard that one first", m.PublicID(), model.WhyBlocked)
		default:
			return err
		}
	})
}

// Discard gives up a dead letter, which frees any ordering key that it blocks.
func (c *Caller) Discard(ctx context.Context, ref MessageRef, endpoint string) error {
	return c.intervene(ctx, "message.discard-dead-letter", ref, endpoint, func(tx *store.Change, m *model.Message, e *model.Endpoint) error {
		err := tx.Discard(ctx, e, m.ID)
		if errors.Is(err, store.ErrNotFound) {
			return refuse(Conflict, "%s is not a dead letter of %s, and only a dead letter can be discarded", m.PublicID(), e.Label())
		}
		return err
	})
}

// intervene changes the delivery of a message to an endpoint.
func (c *Caller) intervene(ctx context.Context, action string, ref MessageRef, endpoint string, do func(*store.Change, *model.Message, *model.Endpoint) error) error {
	return c.change(ctx, func(c *Caller) error {
		m, err := c.message(ctx, Redeliver, ref)
		if err != nil {
			return err
		}
		_, e, err := c.endpoint(ctx, Redeliver, EndpointRef{ref.App, endpoint})
		if err != nil {
			return err
		}
		return cmp.Or(do(c.tx.Change, m, e), c.did(ctx, action, m.AppID, m.PublicID(), "to "+e.PublicID()))
	})
}
