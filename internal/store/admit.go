package store

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belay/belay/internal/model"
)

// A claim is one arrival's bid for one key.
type claim struct {
	key     *model.Key
	message model.ID
}

const insertKey = `INSERT INTO belay.dedupe_keys (hash, message_id, expires_id, kind) VALUES ($1, $2, $3, $4)`

func addKey(rows *Rows, key *model.Key, message model.ID) {
	expires := model.FirstID(message.Time().Add(key.Lifetime))
	rows.Add().Blob(key.Hash[:]).Int(int64(message)).Int(int64(expires)).Int(int64(key.Kind))
}

// admit gives arrivals their IDs, marks those that are stale or repeats, and
// returns the others, with their keys stored. Dedupe is the insert: only a batch
// in which some key was taken reads any back. It always flushes.
func (s *Store) admit(b Batch, arrivals []*Arrival) ([]*Arrival, error) {
	revisions := make(map[model.ID]int64)
	var apps Rows
	var claims []claim
	for _, a := range arrivals {
		a.Message.ID, a.Message.Nonce, a.Repeat = s.ids.Next(), rand.Int64(), nil
		if _, ok := revisions[a.Snapshot.ID]; !ok {
			revisions[a.Snapshot.ID] = -1
			apps.Add().Int(int64(a.Snapshot.ID))
		}
		for i := range a.Keys {
			claims = append(claims, claim{&a.Keys[i], a.Message.ID})
		}
	}
	b.Query(selectRevision, &apps, func(v []int64) {
		revisions[model.ID(v[0])] = v[1]
	})

	// Nodes that take keys in one order cannot deadlock.
	slices.SortFunc(claims, func(a, b claim) int { return bytes.Compare(a.key.Hash[:], b.key.Hash[:]) })
	var keys Rows
	for _, c := range claims {
		addKey(&keys, c.key, c.message)
	}
	var won int
	b.Exec(insertKey+`
		ON CONFLICT (hash) DO UPDATE SET message_id = excluded.message_id, expires_id = excluded.expires_id
		WHERE dedupe_keys.expires_id <= excluded.message_id`, &keys, &won)
	if err := b.Flush(); err != nil {
		return nil, err
	}

	var holders map[model.Key]model.ID
	if won < len(claims) {
		var err error
		if holders, err = findHolders(b, claims); err != nil {
			return nil, err
		}
	}
	var unused, repeats Rows
	accepted := make([]*Arrival, 0, len(arrivals))
	counted := map[model.ID]int64{}
	for _, a := range arrivals {
		if a.stale = revisions[a.Snapshot.ID] != a.Snapshot.Revision; !a.stale {
			a.judge(holders)
		}
		if !a.stale && a.Repeat == nil {
			accepted = append(accepted, a)
			continue
		}
		for i, key := range a.Keys {
			// A provider's retry may bring a new nonce or signature, which must be remembered as well.
			if a.stale || a.Repeat.Kind != model.EventKey || key.Kind != model.NonceKey && key.Kind != model.BoundKey && !key.Passive {
				unused.Add().Blob(a.Keys[i].Hash[:]).Int(int64(a.Message.ID))
			}
		}
		if r := a.Repeat; r != nil && (r.Kind == model.EventKey || r.Kind == model.BoundKey) {
			counted[r.Original]++
		}
	}
	for _, original := range slices.Sorted(maps.Keys(counted)) {
		repeats.Add().Int(int64(original)).Int(counted[original]).Int(micros(time.Now()))
	}
	b.Exec(`DELETE FROM belay.dedupe_keys WHERE hash = $1 AND message_id = $2`, &unused, nil)
	b.Exec(`INSERT INTO belay.repeats (message_id, count, last_at) VALUES ($1, $2, $3)
		ON CONFLICT (message_id) DO UPDATE SET count = repeats.count + excluded.count, last_at = excluded.last_at`, &repeats, nil)
	s.writeUses(b, arrivals)
	return accepted, nil
}

// judge makes a a repeat, or withholds it, if other messages hold its keys.
func (a *Arrival) judge(holders map[model.Key]model.ID) {
	holderOf := func(kind model.KeyKind) model.ID {
		if i := slices.IndexFunc(a.Keys, func(k model.Key) bool { return k.Kind == kind }); i >= 0 {
			return holders[a.Keys[i]]
		}
		return 0
	}
	// A nonce that is back with its own body leaves the verdict to the event's id,
	// which is free if the message that it repeated has been discarded as forged.
	byEvent := holderOf(model.EventKey) != 0 && holderOf(model.BoundKey) == holderOf(model.NonceKey)
	alike := false
	for _, key := range a.Keys {
		switch holder, ok := holders[key]; {
		case !ok || holder == a.Message.ID || key.Passive:
		case byEvent && (key.Kind == model.BoundKey || key.Kind == model.NonceKey):
		case key.Kind == model.LikenessKey:
			alike = true
		default:
			a.Repeat = &Repeat{Kind: key.Kind, Original: holder}
			return
		}
	}
	if alike {
		a.Message.Withheld = model.ReasonAlike
		model.Withhold(a.Deliveries, model.ReasonAlike)
	}
}

func findHolders(b Batch, claims []claim) (map[model.Key]model.ID, error) {
	var keys Rows
	for i, c := range claims {
		keys.Add().Blob(c.key.Hash[:]).Int(int64(i))
	}
	holders := make(map[model.Key]model.ID, len(claims))
	b.Query(`SELECT $2, message_id FROM belay.dedupe_keys WHERE hash = $1`, &keys, func(v []int64) {
		holders[*claims[v[0]].key] = model.ID(v[1])
	})
	return holders, b.Flush()
}
