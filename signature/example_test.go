package signature_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/belay/belay/signature"
)

func Example() {
	verify, err := signature.Middleware("github", "example") // from the environment, in real life
	if err != nil {
		log.Fatal(err)
	}
	hooks := verify(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		event, _ := signature.FromContext(r.Context())
		fmt.Printf("%s %s %s\n", event.ID, event.Type, event.Body)
	}))

	for _, body := range []string{`{"ref":"main"}`, `{"ref":"forged"}`} {
		r, w := httptest.NewRequest("POST", "/hooks", strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("X-GitHub-Delivery", "72d3162e")
		r.Header.Set("X-GitHub-Event", "push")
		r.Header.Set("X-Hub-Signature-256", "sha256=893570a44c891ac98bd95e607a92a6c141878949d813b936a58617c759604882")
		hooks.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// 72d3162e push {"ref":"main"}
	// 200
	// 401
}

func ExampleVerifier_Sign() {
	stripe, err := signature.New("stripe", signature.Options{Tolerance: 10 * time.Minute}, "whsec_new", "whsec_old")
	if err != nil {
		log.Fatal(err)
	}
	for _, age := range []time.Duration{8 * time.Minute, time.Hour} {
		r := httptest.NewRequest("POST", "/hooks", strings.NewReader(`{"id":"evt_1","type":"invoice.paid"}`))
		if err := stripe.Sign(r, time.Now().Add(-age)); err != nil {
			log.Fatal(err)
		}
		switch event, err := stripe.Verify(r); {
		case errors.Is(err, signature.ErrTimestamp):
			fmt.Println("too late")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(event.ID, event.Type)
		}
	}
	// Output:
	// evt_1 invoice.paid
	// too late
}

// A sender that is not built in is described as it would be in belay.yaml.
func ExampleVerifier_VerifyBody() {
	billing, err := signature.New("hmac", signature.Options{
		Scheme: `{"signature": {"from": "header:X-Signature"}, "type": "json:ref"}`,
	}, "example")
	if err != nil {
		log.Fatal(err)
	}
	header := http.Header{"x-signature": {"893570a44c891ac98bd95e607a92a6c141878949d813b936a58617c759604882"}}
	event, err := billing.VerifyBody(context.Background(), header, []byte(`{"ref":"main"}`))
	fmt.Println(event.Type, err)
	// Output: main <nil>
}
