package retention_test

import (
	"context"
	"sync"
	"testing"

	"github.com/belay/belay/internal/model"
)

func TestMessagesAreAcceptedInTheMiddleOfALongPrune(t *testing.T) {
	eachRig(t, standard, func(r *rig) {
		const old = 3000
		r.application("old", 0)
		r.application("live", 1)
		r.flood("old", times(old))
		r.skipped = 2 * standard.Messages
		ctx, stop := context.WithCancel(r.Context())
		var sweeping sync.WaitGroup
		defer sweeping.Wait()
		defer stop()
		sweeping.Go(func() {
			defer stop()
			if err := r.retention.Sweep(ctx); err != nil && ctx.Err() == nil {
				r.Error(err)
			}
		})

		// Each number of old messages that is seen was left at some commit of a new one.
		stages := map[int64]bool{}
		for live, left := int64(1), int64(old); left > 0 && len(stages) < 3 && ctx.Err() == nil; live++ {
			r.accept("live", model.Message{})
			if left = r.number(`SELECT count(*) FROM belay.messages`) - live; left > 0 && left < old {
				stages[left] = true
			}
		}
		if len(stages) < 3 {
			r.Errorf("messages were accepted at only %d stages of the prune", len(stages))
		}
	})
}
