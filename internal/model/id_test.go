package model

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestPublicIDsRoundTripAndSortAsIDsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	last := Message{ID: math.MaxInt64}
	for range 2000 {
		m := Message{ID: ID(random.Int64() >> random.IntN(64)), Nonce: random.Int64()}
		if id, ok := MessagePrefix.Parse(m.PublicID()); !ok || id != m.ID {
			t.Fatalf("%s gave %d, %v; want %d", m.PublicID(), id, ok, m.ID)
		}
		if id, ok := EndpointPrefix.Parse(EndpointPrefix.Format(m.ID)); !ok || id != m.ID {
			t.Fatalf("endpoint %d gave %d, %v", m.ID, id, ok)
		}
		if m.ID != last.ID && cmp.Compare(m.ID, last.ID) != strings.Compare(m.PublicID(), last.PublicID()) {
			t.Fatalf("%d and %d sort otherwise as text", m.ID, last.ID)
		}
		if twin := (Message{ID: m.ID, Nonce: m.Nonce + 1}); twin.PublicID() == m.PublicID() {
			t.Fatalf("%s does not depend on its nonce", m.PublicID())
		}
		last = m
	}
}

func TestMalformedIDsDoNotParse(t *testing.T) {
	good := EndpointPrefix.Format(12345)
	for _, text := range []string{
		"", "ep_", good + "0", good[:len(good)-1], good[:len(good)-1] + "-", "ep_-" + good[4:],
		"ep_" + strings.Repeat("z", textWidth), ApplicationPrefix.Format(12345),
	} {
		if id, ok := EndpointPrefix.Parse(text); ok {
			t.Errorf("%q parsed as %d", text, id)
		}
	}
}

func TestIDsAreUniqueAndRiseEvenIfTheClockStepsBack(t *testing.T) {
	var ids IDs
	before := time.Now().Add(time.Hour)
	ids.last.Store(before.UnixMicro())
	made := make([][]ID, 4)
	var makers sync.WaitGroup
	for i := range made {
		makers.Go(func() {
			for range 1000 {
				made[i] = append(made[i], ids.Next())
			}
			if !slices.IsSorted(made[i]) || made[i][0] < FirstID(before) {
				t.Error("an ID is lower than an earlier one")
			}
		})
	}
	makers.Wait()
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(made...))))); distinct != 4000 {
		t.Errorf("4000 IDs have %d values", distinct)
	}
}

func TestARangeOfTimeIsARangeOfIDs(t *testing.T) {
	now := time.Now().Truncate(time.Microsecond)
	if id := FirstID(now); !id.Time().Equal(now) || !(id - 1).Time().Before(now) {
		t.Errorf("the first ID at %v is from %v", now, id.Time())
	}
	if first, last := FirstID(time.Time{}), FirstID(now.AddDate(7000, 0, 0)); first != 0 || last < FirstID(now) {
		t.Errorf("times out of range give %d and %d", first, last)
	}
}

func TestADedupeKeyDependsOnApplicationKindAndValue(t *testing.T) {
	hashes := map[[20]byte]bool{}
	for range 2 {
		for _, key := range []Key{NewKey(1, EventKey, "a"), NewKey(2, EventKey, "a"), NewKey(1, IdempotencyKey, "a"), NewKey(1, EventKey, "a\x00")} {
			hashes[key.Hash] = true
		}
	}
	if len(hashes) != 4 {
		t.Errorf("four keys have %d hashes", len(hashes))
	}
}
