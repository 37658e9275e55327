package e2e

import "testing"

func TestTenKillsUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	app := newReceiver(t, nil)
	n := start(t, setup{config: githubConfig(app.url)})
	l := startLoad(t, 16, 50_000, n.url+"/in/github")
	for i := range 10 {
		l.waitMore(40 + 13*i)
		n.kill()
		n.start()
	}
	app.waitFor(l.stop()...)
}
