package delivery

import (
	"bytes"
	"strings"
)

// shortestEcho is the least that is hidden. A shorter path is no secret, and
// would match text that is no echo, as "/a" does in HTML.
const shortestEcho = 12

// hideEchoes masks a URL's path and query where a response repeats them, as many
// a 404 page does. URLs are stored sealed, and responses are not.
func hideEchoes(response []byte, url string) []byte {
	if len(response) < shortestEcho {
		return response
	}
	url, query, _ := strings.Cut(url, "?")
	_, url, _ = strings.Cut(url, "://")
	_, path, _ := strings.Cut(url, "/")
	for _, part := range [...]string{path, query} {
		if len(part) >= shortestEcho && bytes.Contains(response, []byte(part)) {
			response = bytes.ReplaceAll(response, []byte(part), []byte("***"))
		}
	}
	return response
}
