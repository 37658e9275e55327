// This program is built as a module of its own. It sends two events through an
// embedded gateway to its own receiver, and loses one of the answers.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/belay/belay"
	"github.com/belay/belay/inbox"
	"github.com/belay/belay/signature"
)

const config = `
sources:
  orders:
    provider: none
    destinations:
      app: {url: %q, secret: %q, retry: [1s]}
`

func main() {
	ctx, secret := context.Background(), signature.NewSecret()
	verify := got(signature.Middleware("standard-webhooks", secret))
	db := got(sql.Open("sqlite3", "app.db"))
	got(db.Exec(`CREATE TABLE effects (body TEXT)`))
	hooks := verify(got(inbox.New(ctx, db, "belay", inbox.Options{})).Handler(func(ctx context.Context, tx *sql.Tx, e inbox.Event) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, string(e.Body))
		return err
	}))
	answered := make(chan int, 3)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		hooks.ServeHTTP(answer, r)
		if r.URL.Path == "/lossy" && r.Header.Get("Belay-Attempt") == "1" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		answered <- answer.Code
	}))

	gateway := got(belay.Open(ctx, belay.Config{YAML: fmt.Appendf(nil, config, receiver.URL+"/lossy", secret), AllowEgress: []string{"127.0.0.1"}}))
	go func() { must(gateway.Run(ctx)) }()
	must(gateway.EnsureApplication(ctx, belay.Application{UID: "acme"}))
	got(gateway.EnsureEndpoint(ctx, belay.Endpoint{Application: "acme", UID: "main", URL: receiver.URL, Secret: secret}))
	got(gateway.Publish(ctx, belay.Message{Application: "acme", EventType: "invoice.paid", Payload: []byte(`"published"`)}))
	got(http.Post(httptest.NewServer(gateway.Handler()).URL+"/in/orders", "application/json", strings.NewReader(`"received"`)))

	fmt.Println("answers:", <-answered, <-answered, <-answered)
	must(gateway.Close())
	var effects string
	must(db.QueryRow(`SELECT group_concat(body ORDER BY body) FROM effects`).Scan(&effects))
	fmt.Println("effects:", effects)
}

func got[T any](value T, err error) T {
	must(err)
	return value
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
