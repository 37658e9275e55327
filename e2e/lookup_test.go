package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestASourceAccountsForWhatItTookAndWhatItRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, database string) {
		config := githubConfig(newReceiver(t, nil).url + "/${HOOK_PATH}?token=${HOOK_TOKEN}")
		g := target{node: start(t, setup{
			database: database, config: strings.Replace(config, githubSecret, "a-newer-secret, "+githubSecret, 1),
			env: map[string]string{"HOOK_PATH": "private-path", "HOOK_TOKEN": "private-query"},
		})}
		var senders sync.WaitGroup
		for range 21 {
			senders.Go(func() {
				if a, err := call(http.MethodPost, g.url+"/in/github", push("evt_1")); err != nil || a.status != http.StatusOK {
					t.Error(a, err)
				}
			})
		}
		senders.Wait()
		story := g.awaitField("/lookup?id=evt_1", "data.0.endpoints.0.state", "succeeded").Get("data.0")
		equal(t, "repeats", story.Get("repeats").Int(), 20)
		equal(t, "the secret's position", story.Get("verifiedWith.position").Int(), 2)
		a, err := g.callAs(g.succeed("POST", "/token", `{"name": "r", "scope": "read"}`).Token, "", "GET", "/lookup?id=evt_1", "")
		must(t, err)
		contains(t, a.body, story.Get("verifiedWith.id").Str)
		lacks(t, "a reader's story", a.body, "private-path", "private-query", githubSecret)

		forged := push("evt_2")
		forged.body = `{"private":"body"}`
		for range 30 {
			equal(t, "status", g.send("github", forged).status, http.StatusUnauthorized)
		}
		g.send("github", push("evt_3").with("X-Hub-Signature-256"))
		refused, total := g.awaitField("/source/github/refusal", "data.0.reason", "missing_header"), int64(0)
		for _, count := range refused.Get(`data.#(reason=="mismatch")#.count`).Array() {
			total += count.Int()
		}
		equal(t, "mismatches", total, 30)
		contains(t, refused.Raw, `"address":"127.`, "Check that the secret")
		lacks(t, "the log of refusals", refused.Raw, "private", githubSecret, forged.header.Get("X-Hub-Signature-256")[7:20])

		g.config = config
		g.stop()
		g.start()
		equal(t, "after the other secret is gone", g.get("/lookup?id=evt_1").Get("data.0.verifiedWith.position").Int(), 1)
	})
}
