package api_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay"
)

// BenchmarkSend measures the send route up to its commit, without sockets or delivery.
func BenchmarkSend(b *testing.B) {
	g, err := belay.Open(b.Context(), belay.Config{DataDir: b.TempDir(), AdminToken: adminToken, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer g.Close()
	body := fmt.Sprintf(`{"eventType":"invoice.paid","payload":{%s"end":true}}`, strings.Repeat(`"a_field":"a value","n":12345,`, 34))
	post := func(path, body string) {
		r, _ := http.NewRequest(http.MethodPost, "/api/v1/app"+path, strings.NewReader(body))
		r.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Idempotency-Key": {strconv.Itoa(rand.Int())}}
		w := httptest.NewRecorder()
		if g.Handler().ServeHTTP(w, r); w.Code/100 != 2 {
			b.Error(w.Body)
		}
	}
	post("", `{"name":"n","uid":"acme"}`)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			post("/acme/msg", body)
		}
	})
}
