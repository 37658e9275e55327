package model

import "time"

// RefusalWindow is the time over which a source's refusals are counted for its alert, and so all kept.
const RefusalWindow = 5 * time.Minute

// A Refusal records a request that a source turned away. It holds nothing of
// the request but its address.
type Refusal struct {
	ID      ID  // tells when it came
	Count   int // this one, and those with its reason that were only counted
	Status  int
	Address string
	Reason  string // a stable name
	Hint    string // what to look into
}
