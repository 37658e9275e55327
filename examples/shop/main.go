// Shop takes Stripe's webhooks, directly or behind Belay, and books each once.
//
//	STRIPE_WEBHOOK_SECRET=whsec_example go run ./examples/shop
//
// It listens on 127.0.0.1:3000, or on PORT. Its data is in ./shop.db, or in the
// PostgreSQL database at DATABASE_URL.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/belay/belay/inbox"
	"github.com/belay/belay/signature"
)

func main() {
	db, err := openDatabase(cmp.Or(os.Getenv("DATABASE_URL"), "shop.db"))
	if err != nil {
		log.Fatal(err)
	}
	shop, err := routes(db, os.Getenv("STRIPE_WEBHOOK_SECRET"), applyEvent)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "3000"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: shop, ReadTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}

func routes(db *sql.DB, secret string, apply inbox.Func) (http.Handler, error) {
	verify, err := signature.Middleware("stripe", secret)
	if err != nil {
		return nil, fmt.Errorf("STRIPE_WEBHOOK_SECRET: %w", err)
	}
	events, err := inbox.New(context.Background(), db, "stripe", inbox.Options{})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	// First the raw body is verified, then the event is claimed, then it is applied.
	mux.Handle("/hooks", verify(events.Handler(apply)))
	mux.Handle("GET /orders/{id}", showOrder(db))
	return mux, nil
}
