package delivery_test

import (
	"testing"
	"time"

	"github.com/belay/belay/internal/model"
)

func TestATenantThatFailsHundredsOfEventsASecondDelaysNoOther(t *testing.T) {
	for name, failure := range map[string]answer{"refusing": {status: 500, after: time.Millisecond}, "hanging": {}} {
		t.Run(name, func(t *testing.T) {
			eachRig(t, func(r *rig) {
				r.sockets = 64
				r.restart()
				r.respond(func(req *request) answer {
					if req.to == "healthy" {
						return answer{status: 200, after: time.Millisecond}
					}
					return failure
				})
				failing, healthy := r.endpoint(nil, settings{URL: "failing"}), r.endpoint(nil, settings{URL: "healthy"})
				const seconds, rate = 6, 300 // past the first retries
				for i := range 2 * seconds {
					r.flood(failing, rate/2)
					sent := time.Now()
					r.send(healthy, "x", options{})
					time.Sleep(time.Second / 2)
					equal(r, "delay", r.seen("healthy")[i].at.Sub(sent), 0)
				}
				equal(r, "waiting for the failing one", r.count(failing, model.Pending), seconds*rate)
				within(r, "requests to the failing one", len(r.seen("failing")), 1, rate)
			})
		})
	}
}
