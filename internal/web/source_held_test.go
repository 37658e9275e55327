package web_test

import (
	"net/http"
	"testing"
)

func TestRevokingHoldsMessagesForTheOperatorToReleaseOrDiscard(t *testing.T) {
	onEachStore(t, func(_ *testing.T, s *site) {
		b, sender := s.dashboard(adminToken), s.browser()
		source := b.get("/ui/sources/new?provider=token").submit("name", "shop", "secrets", "leaked", "scheme", `{"id":"json:id"}`)
		sender.header.Set("Authorization", "Bearer leaked")
		for _, id := range []string{"evt_1", "evt_2", "evt_3", "evt_forged"} {
			sender.do(http.MethodPost, "/in/shop", `{"id":"`+id+`"}`).want(http.StatusOK)
		}
		source.click("Add destination").submit("url", s.receiver)
		b.get("/ui/messages?id=evt_1").follow().shows("Resend").hides("It is held")
		held := b.get(source.url.Path).hides("Messages are held").click("Revoke").submit().shows("Revoked", "evt_1", "evt_forged")
		b.get(source.url.Path).click("Review held messages").shows("evt_forged")
		b.get("/ui/messages?id=evt_1").follow().shows("It is held").hides("/resend/")

		discard := held.click("Discard")
		held = discard.submit().shows("Discarded as forged", "evt_3").hides("evt_forged")
		b.post(discard.url.String()).want(http.StatusUnprocessableEntity).shows("done")
		held = held.click("Release").submit().shows("Released", "evt_2").hides("evt_3")
		held.click("Release all").submit().shows("No held messages")
		b.get(source.url.Path).hides("Messages are held")
	})
}
