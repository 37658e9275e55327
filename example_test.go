package belay_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/belay/belay"
)

// printingReceiver stands for a customer's server, and closes done after its first request.
func printingReceiver() (url string, done <-chan struct{}, stop func()) {
	received := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("received %s: %s\n", r.Header.Get("Belay-Event-Type"), body)
		close(received)
	}))
	return server.URL, received, server.Close
}

func temporaryDir() (path string, remove func()) {
	path, err := os.MkdirTemp("", "belay")
	check(err)
	return path, func() { check(os.RemoveAll(path)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Send a signed webhook to a customer.
func Example() {
	url, received, stop := printingReceiver()
	defer stop()
	dir, remove := temporaryDir()
	defer remove()

	ctx := context.Background()
	gateway, err := belay.Open(ctx, belay.Config{DataDir: dir, AllowEgress: []string{"127.0.0.1"}})
	check(err)
	// Close stops Run too.
	defer gateway.Close()
	go func() {
		if err := gateway.Run(ctx); err != nil {
			log.Print(err)
		}
	}()

	check(gateway.EnsureApplication(ctx, belay.Application{UID: "acme", Name: "Acme Inc."}))
	secret, err := gateway.EnsureEndpoint(ctx, belay.Endpoint{Application: "acme", UID: "main", URL: url})
	check(err)
	fmt.Printf("the customer verifies with %.6s…\n", secret)

	_, err = gateway.Publish(ctx, belay.Message{Application: "acme", EventType: "invoice.paid", Payload: []byte(`{"total": 1.50}`)})
	check(err)
	<-received
	// Output:
	// the customer verifies with whsec_…
	// received invoice.paid: {"total": 1.50}
}

// An event id makes it safe to publish again after any error.
func ExampleGateway_Publish() {
	dir, remove := temporaryDir()
	defer remove()
	ctx := context.Background()
	gateway, err := belay.Open(ctx, belay.Config{DataDir: dir})
	check(err)
	defer gateway.Close()
	check(gateway.EnsureApplication(ctx, belay.Application{UID: "acme"}))

	for range 2 {
		_, err := gateway.Publish(ctx, belay.Message{Application: "acme", EventType: "invoice.paid", EventID: "in_1-paid", Payload: []byte(`{}`)})
		switch {
		case err == nil:
			fmt.Println("stored")
		case errors.Is(err, belay.ErrDuplicate):
			fmt.Println("stored before")
		default:
			fmt.Println("not known to be stored:", err)
		}
	}
	// Output:
	// stored
	// stored before
}

// Receive a provider's webhooks under a prefix of the program's own server.
func ExampleGateway_Handler() {
	dir, remove := temporaryDir()
	defer remove()
	gateway, err := belay.Open(context.Background(), belay.Config{
		DataDir:   dir,
		PublicURL: "https://example.com/webhooks",
		YAML:      []byte(`sources: {github: {provider: github, secrets: ["It's a Secret to Everybody"]}}`),
	})
	check(err)
	defer gateway.Close()

	mux := http.NewServeMux()
	mux.Handle("/webhooks/", http.StripPrefix("/webhooks", gateway.Handler()))

	for _, body := range []string{"Hello, World!", "Hello, Mallory!"} {
		r, w := httptest.NewRequest(http.MethodPost, "/webhooks/in/github", strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
		mux.ServeHTTP(w, r)
		fmt.Println(body, w.Code)
	}
	// Output:
	// Hello, World! 200
	// Hello, Mallory! 401
}
