package e2e

import (
	"net/http"
	"testing"
)

func TestAReplayAndAResendCarryTheExactBytes(t *testing.T) {
	onEachTarget(t, func(t *testing.T, newTarget maker) {
		const body = "{ \"z\" :\t9223372036854775807,\r\n\"a\": \"\\u00e9\\/é\" }"
		app := newReceiver(t, failFirst)
		g := newTarget(app.url, bothWays{"retry: []", `"retrySchedule":[]`})
		g.emitBody("e", body)
		g.awaitStanding("e", "fail")
		g.replay("recover", "")
		g.awaitStanding("e", "success")
		g.want(http.StatusAccepted, "POST "+g.app+"/msg/e/endpoint/app/resend", "")
		got := app.wait(3)
		for _, r := range got {
			equal(t, "body", r.body, body)
			equal(t, "id", r.Header.Get("Webhook-Id"), got[0].Header.Get("Webhook-Id"))
		}
	})
}
