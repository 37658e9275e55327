package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// ways name a trial's endpoints, and the event types that go to one of them. The
// type "all" goes to each.
var ways = [...]string{"pushed", "ordered", "pulled"}

const longestFiller = 1 << 20

// An entry is one event in the ledger. The seed and its place in its stream decide what it is.
type entry struct {
	name, eventType string
	stream          int
	byAPI           bool
	filler          string
	follows         *entry // in its stream, at the ordered endpoint

	// These belong to the ledger's mutex.
	webhookID string
	taken     [len(ways)]bool
}

// body has what a JSON library would change: order, space, escapes and a long number.
func (e *entry) body() string {
	return `{"name":"` + e.name + `", "\u0061" :9223372036854775807,"filler":"` + e.filler + `"}`
}

func (e *entry) goesTo(way string) bool { return e.eventType == way || e.eventType == "all" }

// A ledger knows every event of a trial, and reports each promise that is broken.
type ledger struct {
	t          *testing.T
	seed       uint64
	text, junk string // of which fillers are parts

	acknowledged, unanswered, repeats atomic.Int64
	owed, taken, takenAgain           atomic.Int64 // deliveries
	streamsMade, breaches             atomic.Int64

	mu      sync.Mutex
	entries map[string]*entry
}

func newLedger(t *testing.T, seed uint64) *ledger {
	junk := make([]byte, 2*longestFiller)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(junk) // it never fails
	return &ledger{t: t, seed: seed, junk: string(junk), text: fmt.Sprintf("%x", junk[:longestFiller]), entries: map[string]*entry{}}
}

func (l *ledger) breach(format string, args ...any) {
	if l.breaches.Add(1) <= 10 {
		l.t.Errorf("seed %d: "+format, append([]any{l.seed}, args...)...)
	}
}

// A stream is a sender that has each event acknowledged before it sends the next.
type stream struct {
	*rand.Rand
	ledger       *ledger
	number, sent int
	lastOrdered  *entry
}

func (l *ledger) newStream() *stream {
	number := l.streamsMade.Add(1)
	return &stream{Rand: rand.New(rand.NewPCG(l.seed, uint64(number))), ledger: l, number: int(number)}
}

// next enters a new event, which must then be sent until it is acknowledged.
func (s *stream) next() *entry {
	l := s.ledger
	s.sent++
	e := &entry{name: fmt.Sprint(s.number, "-", s.sent), stream: s.number, byAPI: s.number%4 == 0, eventType: "pushed"}
	if kind := s.IntN(20); kind < 3 {
		e.eventType = [...]string{"ordered", "pulled", "all"}[kind]
	}
	size, pool := s.IntN(1500), l.junk
	switch rare := s.IntN(10_000); {
	case rare == 0:
		size = s.IntN(longestFiller)
	case rare < 50:
		size = s.IntN(100_000)
	}
	if e.byAPI {
		pool = l.text
	}
	e.filler = pool[s.IntN(longestFiller):][:size]
	if e.goesTo("ordered") {
		e.follows, s.lastOrdered = s.lastOrdered, e
	}
	for _, way := range ways {
		if e.goesTo(way) {
			l.owed.Add(1)
		}
	}
	l.unanswered.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[e.name] = e
	return e
}

func (l *ledger) acknowledge() {
	l.acknowledged.Add(1)
	l.unanswered.Add(-1)
}

// identify notes an id under which Belay has named an event.
func (l *ledger) identify(e *entry, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id == "" || e.webhookID != "" && e.webhookID != id {
		l.breach("%s has two ids: %q and %q", e.name, e.webhookID, id)
	}
	e.webhookID = strings.Clone(id)
}

// arrive checks a delivery, and notes whether the receiver takes it.
func (l *ledger) arrive(way, id, body string, take bool) {
	name, _, _ := strings.Cut(strings.TrimPrefix(body, `{"name":"`), `"`)
	l.mu.Lock()
	e := l.entries[name]
	l.mu.Unlock()
	if e == nil || body != e.body() {
		l.breach("%s was forged or altered: %d bytes, %.80q", id, len(body), body)
		return
	}
	l.identify(e, id)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch i := slices.Index(ways[:], way); {
	case !e.goesTo(way):
		l.breach("%s, of type %s, went to %s", name, e.eventType, way)
	case way == "ordered" && e.follows != nil && !e.follows.taken[i]:
		l.breach("%s overtook %s, which is late or lost", name, e.follows.name)
	case take && e.taken[i]:
		l.takenAgain.Add(1)
	case take:
		e.taken[i] = true
		l.taken.Add(1)
	}
}

// audit compares the ledger with the node's own account, once it has nothing left to deliver.
func (l *ledger) audit(g target) {
	if l.t.Failed() {
		return
	}
	const lookups = 200
	var sample []entry
	l.mu.Lock()
	for _, e := range l.entries {
		for i, way := range ways {
			if e.goesTo(way) && !e.taken[i] {
				l.breach("%s was acknowledged and is lost: it never reached %s", e.name, way)
			}
		}
		if len(sample) < lookups {
			sample = append(sample, *e)
		}
	}
	l.mu.Unlock()

	const ours = ` WHERE app_id IN (SELECT id FROM belay.applications WHERE uid IN ('acme', 'source.github'))`
	equal(l.t, "messages", g.count("messages"+ours), int(l.acknowledged.Load()))
	equal(l.t, "deliveries on record as succeeded", g.count("deliveries"+ours+" AND state = 1"), int(l.owed.Load()))
	equal(l.t, "deliveries with another fate", g.count("deliveries"+ours+" AND state <> 1"), 0)
	for _, e := range sample {
		story := g.get("/lookup?id=" + e.webhookID).Get("data.0")
		for _, way := range ways {
			state := story.Get(`endpoints.#(endpoint.uid=="` + way + `").state`).Str
			if (state == "succeeded") != e.goesTo(way) {
				l.breach("the lookup of %s, of type %s, says %q of %s", e.name, e.eventType, state, way)
			}
		}
	}
}

func (l *ledger) summary() string {
	return fmt.Sprintf("%d events acknowledged and %d repeats of them; %d of %d deliveries made, and %d made again",
		l.acknowledged.Load(), l.repeats.Load(), l.taken.Load(), l.owed.Load(), l.takenAgain.Load())
}
