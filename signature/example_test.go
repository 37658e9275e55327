package signature_test

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/belay/belay/signature"
)

func Example() {
	stripe, _ := signature.Lookup("stripe")
	keys, err := signature.New(stripe, "whsec_example")
	if err != nil {
		log.Fatal(err)
	}

	r := signature.Request{Header: http.Header{}, Body: []byte(`{"id":"evt_1","type":"invoice.paid"}`)}
	sent := time.Now()
	if err := keys.Sign(r, sent); err != nil {
		log.Fatal(err)
	}

	event, err := keys.Verify(r, sent)
	fmt.Println(event.ID, event.Type, err)

	_, err = keys.Verify(r, sent.Add(time.Hour))
	fmt.Println(err)
	// Output:
	// evt_1 invoice.paid <nil>
	// the timestamp is 1h0m0s old, and the tolerance is 5m0s; unless this is a replay, check both clocks
}
