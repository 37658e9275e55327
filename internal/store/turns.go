package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/belay/belay/internal/model"
)

// Of the deliveries with one ordering key, only the first has a due time. The
// others are due model.Never, so however many there are, no lane reads them.
//
// Whoever changes which is first locks the key's row in order_keys beforehand.
// That row also numbers the deliveries, so their order is the order of commits,
// whatever the nodes' clocks say.

const (
	whereKey   = ` WHERE endpoint_id = $1 AND order_key = $2`
	keyPending = ` FROM belay.pending` + whereKey + ` AND order_key <> 0`

	blockKey = `UPDATE belay.order_keys SET blocked_by = $3` + whereKey +
		` AND EXISTS (SELECT 1 FROM belay.pending WHERE endpoint_id = $1 AND message_id = $3 AND resend_id = 0)`
	dropKey = `DELETE FROM belay.order_keys` + whereKey + ` AND blocked_by = 0 AND NOT EXISTS (SELECT 1` + keyPending + `)`
)

var (
	never = strconv.FormatInt(micros(model.Never), 10)

	// A dead letter that is owed again goes back to the head of the key that it blocks.
	insertOrdered = `INSERT INTO belay.pending (endpoint_id, order_key, message_id, app_id, planned_at, size, seq, resend_id, attempts, reason, due_at)
		VALUES ($1, $2, $3, $4, $5, $6, (SELECT CASE WHEN blocked_by = $3 THEN 0 ELSE last_seq - $7 END FROM belay.order_keys` + whereKey + `), 0, $8, $9, ` + never + `)`
	giveTurn = `UPDATE belay.pending SET due_at = CASE WHEN planned_at > $3 THEN planned_at ELSE $3 END, planned_at = 0
		WHERE endpoint_id = $1 AND resend_id = 0 AND message_id = (SELECT message_id` + keyPending + ` ORDER BY seq LIMIT 1)
		AND due_at + 0 = ` + never + ` AND (SELECT blocked_by FROM belay.order_keys` + whereKey + `) = 0`
)

type turnKey struct {
	endpoint model.ID
	hash     int64
}

// turns are the ordering keys that one batch touches.
type turns struct {
	arriving map[turnKey]int64 // deliveries that are yet to be added
	labels   map[turnKey]string
	keys     []turnKey
}

// expect counts new deliveries. Call it before lock.
func (t *turns) expect(deliveries []model.Delivery) {
	for i := range deliveries {
		if d := &deliveries[i]; d.OrderKey.Hash != 0 && d.State == model.Pending {
			key := t.touch(d)
			t.arriving[key]++
			t.labels[key] = d.OrderKey.Label
		}
	}
}

func (t *turns) touch(d *model.Delivery) turnKey {
	if t.arriving == nil {
		t.arriving, t.labels = map[turnKey]int64{}, map[turnKey]string{}
	}
	key := turnKey{d.EndpointID, d.OrderKey.Hash}
	t.arriving[key] += 0
	return key
}

// lock locks the keys of new deliveries and of outcomes, and numbers the new deliveries.
func (t *turns) lock(b Batch, outcomes []Outcome) {
	for i := range outcomes {
		if outcomes[i].endsTurn() {
			t.touch(&outcomes[i].Delivery)
		}
	}
	// Nodes that lock keys in one order cannot deadlock.
	t.keys = slices.SortedFunc(maps.Keys(t.arriving), func(a, b turnKey) int {
		return cmp.Or(cmp.Compare(a.endpoint, b.endpoint), cmp.Compare(a.hash, b.hash))
	})
	var rows Rows
	for _, key := range t.keys {
		rows.Add().Int(int64(key.endpoint)).Int(key.hash).Int(t.arriving[key]).Blob([]byte(t.labels[key]))
	}
	b.Exec(`INSERT INTO belay.order_keys (endpoint_id, order_key, last_seq, label) VALUES ($1, $2, $3, $4)
		ON CONFLICT (endpoint_id, order_key) DO UPDATE SET last_seq = order_keys.last_seq + excluded.last_seq`, &rows, nil)
}

// add puts a new delivery in rows for insertOrdered, behind those added before it.
func (t *turns) add(rows *Rows, d *model.Delivery) {
	key := turnKey{d.EndpointID, d.OrderKey.Hash}
	t.arriving[key]--
	rows.Add().Int(int64(key.endpoint)).Int(key.hash).Int(int64(d.MessageID)).Int(int64(d.AppID)).
		Int(micros(d.DueAt)).Int(d.Size).Int(t.arriving[key]).Int(int64(d.Attempts)).Text(string(d.Reason))
}

// pass makes the first delivery of each key due, and forgets keys that have none.
func (t *turns) pass(b Batch) {
	var turns, keys Rows
	now := micros(time.Now())
	for _, key := range t.keys {
		turns.Add().Int(int64(key.endpoint)).Int(key.hash).Int(now)
		keys.Add().Int(int64(key.endpoint)).Int(key.hash)
	}
	b.Exec(giveTurn, &turns, nil)
	b.Exec(dropKey, &keys, nil)
}

// passTurn is pass for one key that the change has locked.
func (c *Change) passTurn(ctx context.Context, endpoint model.ID, key int64) error {
	if err := c.exec(ctx, giveTurn, endpoint, key, micros(c.now)); err != nil {
		return err
	}
	return c.exec(ctx, dropKey, endpoint, key)
}

// unblock frees and locks the key that a dead letter blocks, and returns it, or
// zero if it blocks none.
func (c *Change) unblock(ctx context.Context, endpoint, message model.ID) (int64, error) {
	key, err := scanValue[int64](c.row(ctx, `UPDATE belay.order_keys SET blocked_by = 0
		WHERE endpoint_id = $1 AND blocked_by <> 0 AND blocked_by = $2 RETURNING order_key`, endpoint, message))
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	return key, err
}

// ListBlockedKeys returns a page of the keys that an endpoint's dead letters block.
func (s session) ListBlockedKeys(ctx context.Context, endpoint model.ID, p model.Page) (model.List[model.BlockedKey], error) {
	return listing[model.BlockedKey, model.ID]{
		query: `SELECT ` + messageColumns + `, k.label, (SELECT count(*) FROM (SELECT 1 FROM belay.pending
				WHERE endpoint_id = $4 AND order_key = k.order_key AND order_key <> 0 LIMIT $5) behind)
			FROM belay.order_keys k JOIN belay.messages m ON m.id = k.blocked_by
			WHERE k.endpoint_id = $4 AND k.blocked_by <> 0 AND {k.blocked_by}`,
		args: []any{endpoint, model.MaxWaitingCount},
		keys: idRange(model.MessagePrefix, p),
		scan: func(row scanner) (k model.BlockedKey, err error) {
			k.Message, err = scanMessage(row, &k.Label, &k.Waiting)
			return k, err
		},
		iterator: func(k model.BlockedKey) string { return k.Message.PublicID() },
	}.page(ctx, s, p)
}
