package store

import (
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/model"
)

// ExpiredListeners returns the listeners that were not renewed by now.
func (s session) ExpiredListeners(ctx context.Context, now time.Time) ([]*model.Endpoint, error) {
	named, err := collect(ctx, s, s.scanEndpoint, `SELECT id, app_id, uid, updated_at, settings, credentials FROM belay.endpoints
		WHERE app_id IN (SELECT id FROM belay.applications WHERE source IS NOT NULL) AND uid LIKE $1`, model.ListenerUIDPrefix+"%")
	return slices.DeleteFunc(named, func(e *model.Endpoint) bool { return !e.IsListener() || e.ExpiresAt.After(now) }), err
}
