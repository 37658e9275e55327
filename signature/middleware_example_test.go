package signature_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/belay/belay/signature"
)

func ExampleMiddleware() {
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

// Square signs the URL that it was given, which a proxy hides from the handler.
func ExampleKeyring_Middleware() {
	square, _ := signature.Lookup("square")
	keys, err := signature.New(square, "the new key", "the old key")
	if err != nil {
		log.Fatal(err)
	}
	verify, err := keys.Middleware(signature.MiddlewareOptions{
		PublicURL: "https://shop.example.com/hooks/square",
		MaxBody:   1 << 20,
		Log:       slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}

	w := httptest.NewRecorder()
	verify(http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest("POST", "/", strings.NewReader("{}")))
	fmt.Println(w.Code)
	// Output: 401
}
