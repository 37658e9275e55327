package inbox

import (
	"context"
	"sync"
)

// turns lets callers that would only wait for each other in the database wait
// here, where they hold no connection. Correctness does not rest on it.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	held    chan struct{} // full while someone has the turn
	members int
}

// take returns once nobody else has the key's turn.
func (t *turns) take(ctx context.Context, key string) (leave func(), err error) {
	q := t.join(key)
	select {
	case q.held <- struct{}{}:
		return func() { <-q.held; t.quit(key, q) }, nil
	case <-ctx.Done():
		t.quit(key, q)
		return nil, ctx.Err()
	}
}

func (t *turns) join(key string) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[key]
	if q == nil {
		q = &queue{held: make(chan struct{}, 1)}
		t.queues[key] = q
	}
	q.members++
	return q
}

func (t *turns) quit(key string, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.members--; q.members == 0 {
		delete(t.queues, key)
	}
}
