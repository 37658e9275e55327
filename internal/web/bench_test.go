package web_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store/storetest"
)

// BenchmarkPages loads pages with a million messages stored, each of which waits
// for one endpoint and has reached or, one in ten, failed at another.
func BenchmarkPages(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { benchmarkPages(b, "") })
	b.Run("postgres", func(b *testing.B) { benchmarkPages(b, storetest.Database(b)) })
}

func benchmarkPages(b *testing.B, database string) {
	s := newSite(b, database, nil)
	app := s.api("POST /app", `{"name":"Acme","uid":"acme"}`).Get("id").Str
	large := s.api("POST /app/acme/msg", `{"eventType":"large","payload":{"a":[`+strings.Repeat(`{"n":1.0},`, 2<<20)+`0]}}`).Get("id").Str
	busy := s.api("POST /app/acme/endpoint", `{"url":$}`, s.receiver).Get("id").Str
	paused := s.api("POST /app/acme/endpoint", `{"url":$}`, s.receiver).Get("id").Str
	s.api("POST /app/acme/endpoint/"+paused+"/pause", "")
	s.fill(database, app, busy, paused)

	admin, home := s.dashboard(adminToken), "apps/"+app+"/"
	for _, page := range [][2]string{
		{"overview", ""}, {"week", "?period=week"}, {"messages", "messages"}, {"by id", "messages?id=unknown"}, {"by type", "messages?type=unknown"},
		{"waiting", "messages?state=pending"}, {"failed", "messages?state=failed"}, {"delivered", "messages?state=succeeded"},
		{"skipped", "messages?state=skipped"}, {"by all", "messages?app=acme&state=failed&type=unknown"}, {"dead letters", "dead-letters"},
		{"application", home}, {"its messages", home + "messages/"}, {"endpoint", home + "endpoints/" + busy + "/"},
		{"its failures", home + "endpoints/" + busy + "/?show=failed"}, {"backlog", home + "endpoints/" + paused + "/?show=messages"},
		{"20 MB", home + "messages/" + large + "/"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for admin.t = b; b.Loop(); {
				admin.get("/ui/" + page[1]).want(http.StatusOK)
			}
		})
	}
}

func (s *site) fill(database, app, busy, paused string) {
	appID, _ := model.ApplicationPrefix.Parse(app)
	busyID, _ := model.EndpointPrefix.Parse(busy)
	pausedID, _ := model.EndpointPrefix.Parse(paused)
	statements := fmt.Sprintf(`
		INSERT INTO belay.messages (id, app_id, nonce, secret_id, event_id, event_type, action, options, erase_at)
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
			SELECT %[4]d + i, %[1]d, 0, 0, BYTES, BYTES, BYTES, '', 0 FROM n;
		INSERT INTO belay.payloads (message_id, headers, query, body) SELECT id, BYTES, BYTES, BYTES FROM belay.messages WHERE nonce = 0;
		INSERT INTO belay.pending (endpoint_id, message_id, resend_id, app_id, due_at, attempts, size)
			SELECT %[3]d, id, 0, app_id, id / 1024, 0, 0 FROM belay.messages;
		INSERT INTO belay.deliveries (endpoint_id, message_id, app_id, state, dead_id, reason)
			SELECT %[2]d, id, app_id, CASE id %% 10 WHEN 0 THEN 2 ELSE 1 END, id, '' FROM belay.messages;
		INSERT INTO belay.attempts (message_id, id, endpoint_id, app_id, manual, status, duration, url, response)
			SELECT id, id, %[2]d, app_id, 0, 200, 1000, '', BYTES FROM belay.messages;`,
		appID, busyID, pausedID, model.FirstID(time.Now().Add(-time.Hour)))
	if database != "" {
		storetest.Exec(s.t, database, strings.ReplaceAll(statements, "BYTES", "''")+"ANALYZE")
		return
	}
	db, err := sql.Open("sqlite3", "file:"+filepath.Join(s.dir, "belay.db")+"?_pragma=busy_timeout(30000)")
	must(s.t, err)
	defer db.Close()
	_, err = db.Exec(strings.NewReplacer("BYTES", "x''", "belay.", "").Replace(statements))
	must(s.t, err)
}
