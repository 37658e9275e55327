package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store/postgres"
)

const (
	// Whoever has this shard also runs the background jobs.
	jobShard model.Shard = 0

	// A shard's lanes start nothing while it drains, so a move that merely evens
	// out the load is put off if one slow endpoint would hold up the rest. Each
	// further try waits longer for the drain, and comes later still.
	movePatience    = time.Second
	maxMovePatience = 4 * time.Second
	moveRetry       = 2 * time.Second
	maxMoveRetry    = 10 * time.Minute
)

// A holding is a shard that this node's dispatcher has.
type holding struct {
	model.ShardLease
	handing  bool
	putOff   int // moves that ran out of patience
	stayTill time.Time
	stopJobs func() // nil unless it is the job shard and they run
}

func (h *holding) patience() time.Duration {
	return min(movePatience<<min(h.putOff, 8), maxMovePatience)
}

func (h *holding) putOffMove(now time.Time) {
	h.stayTill = now.Add(min(moveRetry<<(2*min(h.putOff, 8)), maxMoveRetry))
	h.putOff++
}

// A handOver is the result of draining a shard.
type handOver struct {
	*holding
	drained bool
}

// rebalance brings the dispatcher and the database into line with what this
// node should have, and reports whether some of that is still on its way.
func (n *Node) rebalance(ctx context.Context, view postgres.View) (unsettled bool, err error) {
	wanted := func(shard model.Shard) bool { return !n.leaving && shard.Owner(view.Nodes) == n.db.Node() }

	// What the database says is ours but the dispatcher lacks has been drained,
	// or was dropped when the lease seemed lost. Either way it is freed, and if
	// wanted is taken again under a new fence.
	var spare []model.Shard
	for _, lease := range view.Mine {
		if n.held[lease.Shard] == nil {
			spare = append(spare, lease.Shard)
		}
	}
	if len(spare) > 0 {
		if err := n.db.Release(ctx, spare); err != nil {
			return false, fmt.Errorf("release shards: %w", err)
		}
		n.news.moved()
	}

	for shard, h := range n.held {
		if !slices.Contains(view.Mine, h.ShardLease) {
			n.forget(shard)
		} else if !wanted(shard) && time.Now().After(h.stayTill) {
			n.startHandOver(h)
		}
	}

	if free := slices.DeleteFunc(append(view.Free, spare...), func(s model.Shard) bool { return !wanted(s) }); len(free) > 0 {
		leases, err := n.db.Acquire(ctx, free)
		if err != nil {
			return false, fmt.Errorf("acquire shards: %w", err)
		}
		for _, lease := range leases {
			n.own(lease)
		}
		n.news.rescan()
		n.log.Debug("took shards", "count", len(leases), "held", len(n.held))
	}

	for shard := range model.Shard(model.Shards) {
		unsettled = unsettled || wanted(shard) && n.held[shard] == nil
	}
	// With no notices, only asking often notices a node that is leaving.
	return unsettled || !n.db.CanListen(), nil
}

func (n *Node) own(lease model.ShardLease) {
	h := &holding{ShardLease: lease}
	n.held[lease.Shard] = h
	n.dispatcher.Own(lease)
	if lease.Shard != jobShard {
		return
	}
	ctx, cancel := context.WithCancel(n.term.ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		n.jobs(ctx)
	}()
	h.stopJobs = func() {
		cancel()
		<-stopped
	}
}

// forget stops all work for a shard. The next round frees it in the database.
func (n *Node) forget(shard model.Shard) {
	n.dispatcher.Drop(shard)
	if stop := n.held[shard].stopJobs; stop != nil {
		stop()
	}
	delete(n.held, shard)
}

// handOverAll needs no answer from the database, which may be away.
func (n *Node) handOverAll() {
	for _, h := range n.held {
		n.startHandOver(h)
	}
}

// startHandOver drains a shard. A node that is leaving does not call the drain
// off: that would start attempts only to cut them short.
func (n *Node) startHandOver(h *holding) {
	if h.handing {
		return
	}
	h.handing = true
	term, patient, patience := n.term, n.leaving, h.patience()
	n.handing.Go(func() {
		ctx := term.ctx
		if !patient {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, patience)
			defer cancel()
		}
		result := handOver{h, n.dispatcher.Release(ctx, h.ShardLease)}
		select {
		case n.handOvers <- result:
		case <-term.ctx.Done():
		}
	})
}

// finishHandOvers takes in the first result and all that have come with it.
func (n *Node) finishHandOvers(first handOver) {
	results := []handOver{first}
	for len(n.handOvers) > 0 {
		results = append(results, <-n.handOvers)
	}
	for _, h := range results {
		switch h.handing = false; {
		case n.held[h.Shard] != h.holding:
		case h.drained:
			n.forget(h.Shard)
		case n.leaving:
			n.startHandOver(h.holding)
		default:
			h.putOffMove(time.Now())
		}
	}
}
