package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/model"
)

const snapshotTimeout = 5 * time.Second

// snapshotLoads reads snapshots as the committer writes: each load takes whatever
// was asked for while the last one ran. So none begins before a change that one of
// its callers has seen.
type snapshotLoads struct {
	mu      sync.Mutex
	next    *snapshotLoad // nil if nobody waits
	running chan struct{} // the done of the last load to begin
}

type snapshotLoad struct {
	found map[string]*foundSnapshot // by what was asked for; nil if there is no such application
	err   error
	done  chan struct{}
}

// A foundSnapshot has an error of its own, so that one unreadable row fails alone.
type foundSnapshot struct {
	model.Snapshot
	err error
}

func (s *Store) loadSnapshot(ctx context.Context, ref string) (*model.Snapshot, error) {
	loads := &s.snapshotLoads
	loads.mu.Lock()
	first, running := loads.next == nil, loads.running
	if first {
		loads.next = &snapshotLoad{found: map[string]*foundSnapshot{}, done: make(chan struct{})}
	}
	load := loads.next
	load.found[ref] = nil
	loads.mu.Unlock()

	if first {
		s.runAfter(ctx, running, load)
	}
	<-load.done
	switch found := load.found[ref]; {
	case load.err != nil:
		return nil, load.err
	case found == nil:
		return nil, ErrNotFound
	case found.err != nil:
		return nil, found.err
	default:
		return &found.Snapshot, nil
	}
}

func (s *Store) runAfter(ctx context.Context, running chan struct{}, load *snapshotLoad) {
	defer close(load.done)
	if running != nil {
		<-running
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), snapshotTimeout)
	defer cancel()
	s.snapshotLoads.mu.Lock()
	s.snapshotLoads.next, s.snapshotLoads.running = nil, load.done
	s.snapshotLoads.mu.Unlock()

	epoch, byID := s.snapshots.currentEpoch(), map[model.ID]*foundSnapshot{}
	if load.err = s.backend.Look(ctx, func(b Batch) { s.readSnapshots(b, load.found, byID) }); load.err != nil {
		return
	}
	for _, found := range byID {
		if found.err == nil {
			slices.SortFunc(found.Endpoints, func(a, b *model.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
			s.snapshots.put(&found.Snapshot, epoch)
		}
	}
}

// readSnapshots reads the applications first, so that the endpoints are at least
// as new as their revisions.
func (s *Store) readSnapshots(b Batch, byRef map[string]*foundSnapshot, byID map[model.ID]*foundSnapshot) {
	var ids, uids, apps Rows
	for ref := range byRef {
		if id, ok := model.ApplicationPrefix.Parse(ref); ok {
			ids.Add().Int(int64(id))
		} else if model.ValidUID(ref) {
			uids.Add().Text(ref)
		}
	}
	take := func(v []int64, blobs [][]byte) *foundSnapshot {
		id := model.ID(v[0])
		if byID[id] == nil {
			app, err := s.scanApplication(loaded{v, blobs})
			if byID[id] = (&foundSnapshot{err: err}); err == nil {
				byID[id].Application = *app
				apps.Add().Int(v[0])
			}
		}
		return byID[id]
	}
	b.Load(selectApplications+`id = $1`, &ids, func(v []int64, blobs [][]byte) {
		byRef[model.ApplicationPrefix.Format(model.ID(v[0]))] = take(v, blobs)
	})
	b.Load(selectApplications+`uid = $1`, &uids, func(v []int64, blobs [][]byte) { byRef[string(blobs[0])] = take(v, blobs) })
	if b.Flush() != nil {
		return
	}
	b.Load(selectEndpoints, &apps, func(v []int64, blobs [][]byte) {
		found := byID[model.ID(v[1])]
		e, err := s.scanEndpoint(loaded{v, blobs})
		found.Endpoints, found.err = append(found.Endpoints, e), cmp.Or(found.err, err)
	})
}
