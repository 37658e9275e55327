package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/belay/belay/internal/store/storetest"
)

// BenchmarkDrain empties a backlog of 1 KiB events, by push and by workers that
// pull and ack 100 at a time. Run it with -benchtime 20000x.
func BenchmarkDrain(b *testing.B) {
	for _, store := range []string{"sqlite", "postgres"} {
		backlog := func(b *testing.B, url string) target {
			database := ""
			if store == "postgres" {
				database = storetest.Database(b)
			}
			g := declaredTarget(b, database, url, "")
			g.pause()
			startLoad(b, 32, b.N, g.url+"/in/github").wait(b.N)
			b.ResetTimer()
			g.resume()
			return g
		}
		b.Run(store+"/push", func(b *testing.B) {
			var arrived atomic.Int64
			all := make(chan struct{})
			app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				if arrived.Add(1) == int64(b.N) {
					close(all)
				}
			}))
			defer app.Close()
			backlog(b, app.URL)
			<-all
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
		for _, workers := range []int{1, 4} {
			b.Run(fmt.Sprint(store, "/pull by ", workers), func(b *testing.B) {
				g := backlog(b, "")
				var pulled atomic.Int64
				var running sync.WaitGroup
				for range workers {
					running.Go(func() { work(b, g, &pulled) })
				}
				running.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
			})
		}
	}
}

// work pulls, decodes and acks over one connection until the backlog is gone.
func work(b *testing.B, g target, pulled *atomic.Int64) {
	c := &http.Client{Transport: &http.Transport{}}
	defer c.CloseIdleConnections()
	post := func(path, body string) string {
		a, err := callWith(b.Context(), c, http.MethodPost, g.url+"/api/v1"+g.endpoint+path, event{http.Header{"Authorization": {"Bearer " + adminToken}}, body})
		if err != nil || a.status/100 != 2 {
			b.Error(a.status, a.body, err)
		}
		return a.body
	}
	for pulled.Load() < int64(b.N) && !b.Failed() {
		var batch struct {
			Data []struct {
				Receipt string `json:"receipt"`
				Body    []byte `json:"bodyBase64"`
			} `json:"data"`
		}
		if err := json.Unmarshal([]byte(post("/pull", `{"waitSeconds":0}`)), &batch); err != nil {
			b.Error(err)
		}
		var receipts []string
		for _, m := range batch.Data {
			receipts = append(receipts, strconv.Quote(m.Receipt))
		}
		pulled.Add(int64(len(receipts)))
		post("/pull/ack", `{"receipts":[`+strings.Join(receipts, ",")+`]}`)
	}
}
