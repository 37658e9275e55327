package store

import (
	"context"
	"sync"

	"github.com/belay/belay/internal/model"
)

const (
	// maxCached bounds the applications and endpoints kept in memory.
	maxCached = 50_000

	selectRevision = `SELECT id, revision FROM belay.applications WHERE id = $1`
)

// Snapshot returns an application with its endpoints, by public id or uid,
// usually from memory. It may trail a change made on another node; the
// committer refuses what was routed by such a snapshot.
func (s *Store) Snapshot(ctx context.Context, ref string) (*model.Snapshot, error) {
	if cached := s.snapshots.get(ref); cached != nil {
		return cached, nil
	}
	return s.loadSnapshot(ctx, ref)
}

// CurrentSnapshot is like Snapshot, but asks the database whether the one in
// memory still holds.
func (s *Store) CurrentSnapshot(ctx context.Context, app model.ID) (*model.Snapshot, error) {
	return s.snapshotAfter(ctx, app, func(Batch) {})
}

// snapshotAfter runs read, and returns a snapshot at least as new as what that saw.
func (s *Store) snapshotAfter(ctx context.Context, app model.ID, read func(Batch)) (*model.Snapshot, error) {
	var revision int64
	err := s.backend.Look(ctx, func(b Batch) {
		read(b)
		b.Query(selectRevision, new(Rows).Add().Int(int64(app)), func(v []int64) { revision = v[1] })
	})
	if err != nil {
		return nil, err
	}
	ref := model.ApplicationPrefix.Format(app)
	snapshot, err := s.Snapshot(ctx, ref)
	if err != nil || snapshot.Revision == revision {
		return snapshot, err
	}
	s.snapshots.drop(app)
	return s.Snapshot(ctx, ref)
}

type snapshotCache struct {
	mu    sync.RWMutex
	byRef map[string]*model.Snapshot // by public id and by uid, which cannot look like one
	size  int
	// epoch counts drops, so that a snapshot read before one is not kept after it.
	epoch int64
}

func (c *snapshotCache) get(ref string) *model.Snapshot {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byRef[ref]
}

func (c *snapshotCache) currentEpoch() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.epoch
}

func (c *snapshotCache) put(s *model.Snapshot, epoch int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch != c.epoch {
		return
	}
	if c.byRef == nil {
		c.byRef = map[string]*model.Snapshot{}
	}
	c.remove(c.byRef[s.PublicID()])
	c.remove(c.byRef[s.Label()])
	for _, random := range c.byRef {
		if c.size < maxCached {
			break
		}
		c.remove(random)
	}
	c.byRef[s.PublicID()], c.byRef[s.Label()] = s, s
	c.size += 1 + len(s.Endpoints)
}

func (c *snapshotCache) applications() (apps []model.ID) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for ref, s := range c.byRef {
		if ref == s.PublicID() {
			apps = append(apps, s.ID)
		}
	}
	return apps
}

func (c *snapshotCache) drop(app model.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
	c.remove(c.byRef[model.ApplicationPrefix.Format(app)])
}

func (c *snapshotCache) remove(s *model.Snapshot) {
	if s != nil {
		delete(c.byRef, s.PublicID())
		delete(c.byRef, s.Label())
		c.size -= 1 + len(s.Endpoints)
	}
}
