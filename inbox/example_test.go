package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/belay/belay/inbox"
	"github.com/belay/belay/signature"
)

func Example() {
	db, err := sql.Open("sqlite3", ":memory:") // or "pgx" and a PostgreSQL URL
	if err != nil {
		log.Fatal(err)
	}
	verify, err := signature.Middleware("gitlab", "an example of a secret")
	if err != nil {
		log.Fatal(err)
	}
	events, err := inbox.New(context.Background(), db, "gitlab", inbox.Options{})
	if err != nil {
		log.Fatal(err)
	}
	hooks := verify(events.Handler(func(_ context.Context, _ *sql.Tx, e inbox.Event) error {
		fmt.Println("handling", e.Type, e.ID) // write through the transaction here
		return nil
	}))

	for range 2 {
		r, w := httptest.NewRequest("POST", "/hooks", strings.NewReader(`{"object_kind":"push"}`)), httptest.NewRecorder()
		r.Header.Set("X-Gitlab-Token", "an example of a secret")
		r.Header.Set("Idempotency-Key", "f5e5f430")
		hooks.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// handling push f5e5f430
	// 200
	// 200
}

// A worker acks its message if the error is nil, and nacks it otherwise.
func ExampleInbox_Do() {
	ctx := context.Background()
	db, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	events, err := inbox.New(ctx, db, "orders", inbox.Options{})
	if err != nil {
		log.Fatal(err)
	}

	for _, outcome := range []error{errors.New("the carrier is down"), nil, nil} {
		ran, err := events.Do(ctx, inbox.Event{ID: "msg_1"}, func(_ context.Context, _ *sql.Tx, e inbox.Event) error {
			fmt.Println("shipping with the key", e.IdempotencyKey("ship"))
			return outcome
		})
		fmt.Println(ran, err)
	}
	// Output:
	// shipping with the key dd5e04d4-483f-85ea-b6f5-45ade15bc6ed
	// false inbox: the carrier is down
	// shipping with the key dd5e04d4-483f-85ea-b6f5-45ade15bc6ed
	// true <nil>
	// false <nil>
}
