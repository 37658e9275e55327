package delivery

import (
	"bytes"
	"strings"

	"github.com/belay/belay/internal/egress"
	"github.com/belay/belay/internal/model"
)

// shortestEcho is the least that is hidden. Anything shorter would match text
// that is no echo, as the path "/a" does in HTML.
const shortestEcho = 12

// hideEchoes masks what is stored sealed where a response, which is not, repeats
// it: many a 404 page has the URL, and many a debugging page the headers.
func hideEchoes(response []byte, r egress.Request, source *model.Source, e *model.Endpoint) []byte {
	if len(response) < shortestEcho {
		return response
	}
	hide := func(text string) {
		if len(text) >= shortestEcho && bytes.Contains(response, []byte(text)) {
			response = bytes.ReplaceAll(response, []byte(text), []byte("***"))
		}
	}
	hideHeader := func(value string) {
		hide(value)
		hide(value[strings.LastIndexByte(value, ' ')+1:]) // what follows "Bearer"
	}
	url, query, _ := strings.Cut(r.URL, "?")
	_, url, _ = strings.Cut(url, "://")
	_, path, _ := strings.Cut(url, "/")
	hide(path)
	hide(query)
	for _, value := range e.Headers {
		hideHeader(value)
	}
	if source != nil {
		hideHeader(r.Header.Get("Authorization")) // where basic has its secret in base64
		for _, secret := range source.Secrets {
			hide(secret.Value)
		}
	}
	return response
}
