package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

var replaySize = flag.Int("replay-size", 600, "how many messages to replay across a kill -9")

// replay starts a task over all time, and returns its path.
func (g target) replay(verb, fields string) string {
	g.t.Helper()
	return "/background-task/" + g.want(http.StatusAccepted, "POST "+g.endpoint+"/"+verb, `{"since":"2020-01-01T00:00:00Z"`+fields+`}`).Get("id").Str
}

func (g target) enable() { g.want(http.StatusOK, "PATCH "+g.endpoint, `{"disabled":false}`) }

// The live endpoint's p99 is logged, and means something only on a quiet machine:
//
//	go test ./e2e -v -run AReplaySurvives/sqlite -replay-size 100000
func TestAReplaySurvivesAKillWhileAnotherEndpointStaysLive(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		const concurrency = 16
		size := *replaySize
		// The receiver stalls halfway, so that the kill finds attempts in flight.
		killed := make(chan struct{})
		var seen atomic.Int64
		behind := newReceiver(t, func(_ http.ResponseWriter, r request) {
			if seen.Add(1) > int64(size/2) {
				select {
				case <-killed:
				case <-r.Context().Done():
				}
			}
		})
		live := newReceiver(t, nil)
		n := start(t, setup{database: database, config: loopbackEgress, plain: size > 10_000})
		g := customerTarget(n, "acme", behind.url, fmt.Sprintf(`"disabled":true,"concurrency":%d`, concurrency))
		other := customerTarget(n, "other", live.url, "")
		ids := g.sendMany(size)
		g.enable()

		var delays []time.Duration
		liveUntil := func(arrived int) {
			for seen, stalled := 0, time.Now(); ; time.Sleep(5 * time.Millisecond) {
				got, _ := behind.watch()
				switch {
				case len(got) >= arrived && len(delays) > 0:
					return
				case len(got) > seen:
					seen, stalled = len(got), time.Now()
				case time.Since(stalled) > patience:
					t.Fatalf("the replay stalled at %d", seen)
				}
				name, sent := fmt.Sprint("live", len(delays)), time.Now()
				other.emit(name)
				got = live.await(t, name, func(got []request) bool { return len(got) > 0 && got[len(got)-1].name() == name })
				delays = append(delays, got[len(got)-1].at.Sub(sent))
			}
		}
		began, task := time.Now(), g.replay("replay-missing", "")
		liveUntil(size/2 + 1)
		// What has been answered is on record a moment later. Only the rest may come twice.
		eventually(t, "half on record", func() bool { return g.get(g.endpoint+"/stats").Get("success").Int() >= int64(size/2-concurrency) })
		other.awaitField(other.endpoint+"/stats", "pending", "0")
		n.kill()
		close(killed)
		down := time.Now()
		n.start()
		other.emit("back") // on PostgreSQL, nothing is sent until the dead node's leases run out
		other.awaitStanding("back", "success")
		outage := time.Since(down)
		liveUntil(size)
		equal(t, "messages sent", g.awaitField(task, "status", "finished").Get("data.messagesSent").Int(), int64(size))
		g.awaitField(g.endpoint+"/stats", "success", fmt.Sprint(size))

		got, arrived := behind.all(), map[string]bool{}
		for _, r := range got {
			arrived[r.Header.Get("Webhook-Id")] = true
		}
		equal(t, "missing", len(slices.DeleteFunc(ids, func(id string) bool { return arrived[id] })), 0)
		equal(t, "distinct ids", len(arrived), size)
		if twice := len(got) - size; twice > 2*concurrency {
			t.Errorf("%d messages came twice", twice)
		}
		slices.Sort(delays)
		t.Logf("replayed %d in %v, with an outage of %v, and %d twice; outside it, from sending to arrival of %d live messages: p50 %v, p99 %v",
			size, time.Since(began).Round(time.Millisecond), outage.Round(time.Millisecond), len(got)-size, len(delays), delays[len(delays)/2], delays[len(delays)*99/100])
	})
}

// sendMany sends messages of 1 KiB over many connections, and returns their ids.
func (g target) sendMany(count int) []string {
	const connections = 32
	c := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer c.CloseIdleConnections()
	e := event{http.Header{"Authorization": {"Bearer " + adminToken}}, `{"eventType":"a","payload":` + loadBody("") + `}`}
	ids := make([]string, count)
	var senders sync.WaitGroup
	for first := range connections {
		senders.Go(func() {
			for i := first; i < count; i += connections {
				a, err := callWith(g.t.Context(), c, http.MethodPost, g.url+"/api/v1"+g.app+"/msg?with_content=false", e)
				if err != nil || a.status != http.StatusAccepted {
					g.t.Errorf("send: %v %d %s", err, a.status, a.body)
					return
				}
				ids[i] = gjson.Get(a.body, "id").Str
			}
		})
	}
	senders.Wait()
	return ids
}

func TestAReplayKeepsToRateAndOrder(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		n := start(t, setup{database: database, config: loopbackEgress})
		const rate = 40
		app := newReceiver(t, nil)
		g := customerTarget(n, "ordered", app.url, fmt.Sprintf(`"disabled":true,"orderBy":"body.key","throttleRate":%d`, rate))
		g.emit(slices.Concat(series("a", 20), series("b", 20))...)
		g.enable()
		began := time.Now()
		g.replay("replay-missing", "")
		got := app.wait(40)
		keptToRate(t, got, began, rate, 1)
		for _, key := range []string{"a", "b"} {
			equal(t, "order", namesOf(got, key), strings.Join(series(key, 20), " "))
		}
	})
}

func TestAReplayGivesWayToLiveTrafficOnItsEndpoint(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		n := start(t, setup{database: database, config: loopbackEgress})
		const old = 60
		sent := make(chan struct{})
		app := newReceiver(t, func(_ http.ResponseWriter, r request) {
			select {
			case <-sent:
			case <-r.Context().Done():
			}
		})
		g := customerTarget(n, "busy", app.url, `"disabled":true,"concurrency":2`)
		g.emit(series("old", old)...)
		g.enable()
		g.replay("replay-missing", "")
		app.wait(1)
		g.emit("live")
		close(sent)
		if place := slices.IndexFunc(app.wait(old+1), func(r request) bool { return r.name() == "live" }); place > old/2 {
			t.Errorf("the live message waited behind %d old ones", place)
		}
	})
}

func TestADestinationsDeadLettersAreRecoveredSignedAsTheProvider(t *testing.T) {
	t.Parallel()
	app := newReceiver(t, failFirst)
	g := declaredTarget(t, "", app.url, "retry: []")
	g.endpoint = "/source/github/destination/app"
	g.emit("a")
	g.awaitField(g.endpoint+"/dead-letter", "data.0.msg.eventId", "a")
	g.awaitField(g.replay("recover", ""), "data.messagesSent", "1")
	got := app.wait(2)
	for _, name := range []string{"Webhook-Id", "X-Hub-Signature-256", "X-Github-Delivery"} {
		equal(t, name, got[1].Header.Get(name), got[0].Header.Get(name))
	}
	g.awaitField("/lookup?id=a", "data.0.endpoints.0.state", "succeeded")
}
