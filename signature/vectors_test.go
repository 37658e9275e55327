package signature_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/signature"
)

func TestVectorsGiveTheirVerdicts(t *testing.T) {
	data, err := os.ReadFile("testdata/vectors.json")
	must(t, err)
	var vectors []struct {
		Provider, Name, Secret, Method, URL string

		PublicKey string `json:"public_key"`
		Now       int64
		Headers   map[string]string
		Body      []byte `json:"body_base64"`
		Valid     bool
		ID        string `json:"event_id"`
		Type      string `json:"event_type"`
	}
	must(t, json.Unmarshal(data, &vectors))

	checked := map[string]int{}
	for _, v := range vectors {
		provider := strings.TrimSuffix(v.Provider, "-v1a")
		if _, ok := signature.Lookup(provider); !ok {
			continue
		}
		checked[v.Provider]++
		t.Run(v.Provider+"/"+v.Name, func(t *testing.T) {
			r := signature.Request{Method: v.Method, URL: v.URL, Header: http.Header{}, Body: v.Body}
			for name, value := range v.Headers {
				r.Header.Set(name, value)
			}
			event, err := keyring(t, provider, "", cmp.Or(v.Secret, v.PublicKey)).Verify(r, time.Unix(v.Now, 0))
			equal(t, "valid", reason(t, err) == "", v.Valid)
			equal(t, "id", event.ID, v.ID)
			equal(t, "type", event.Type, v.Type)
			if provider == "github" && v.Valid {
				equal(t, "action", event.Action, "opened")
			}
		})
	}
	want := map[string]int{"stripe": 6, "github": 5, "standard-webhooks": 6, "standard-webhooks-v1a": 1, "svix": 3}
	if !maps.Equal(checked, want) {
		t.Errorf("checked %v, want %v", checked, want)
	}
}
