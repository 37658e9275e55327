package signature

import (
	"bytes"
	"encoding/json"
	"net/url"

	"github.com/tidwall/gjson"
)

// An Event is what a verified request says about itself. A field is empty if
// the scheme names no place for it or the request has no string or number
// there. The text is the sender's: it may be long or hold control characters.
type Event struct {
	// ID is the provider's id for the event, the same on every retry.
	ID   string
	Type string
	// Action refines Type, as "opened" does GitHub's "pull_request".
	Action string
	// Key is the index of the first secret that matched, or 0 if there are none.
	Key int
}

// readHead fills in the fields that are in the headers or the query. An id that
// belongs there must be there: without it a retry would pass for a new event.
func (e *Event) readHead(f *family, r Request) (err error) {
	if f.id.inHead() {
		if e.ID, err = f.id.required(r); err != nil {
			return err
		}
	}
	if f.eventType.inHead() {
		if e.Type, err = f.eventType.optional(r); err != nil {
			return err
		}
	}
	if f.action.inHead() {
		e.Action, err = f.action.optional(r)
	}
	return err
}

// readBody fills in the fields that are in the body.
func (e *Event) readBody(f *family, body []byte, jsonFormField string) {
	var (
		document []byte
		parsed   bool
	)
	read := func(r ref, current string) string {
		switch r.place {
		case inForm:
			return formValue(body, r.name)
		case inJSON:
			if !parsed {
				document, parsed = jsonDocument(body, jsonFormField), true
			}
			return jsonValue(document, r.name)
		default:
			return current
		}
	}
	e.ID, e.Type, e.Action = read(f.id, e.ID), read(f.eventType, e.Type), read(f.action, e.Action)
}

// jsonDocument returns the JSON that body is or carries, or nil. The body's own
// shape decides which, since Content-Type is not signed.
func jsonDocument(body []byte, formField string) []byte {
	if document := bytes.TrimPrefix(body, []byte("\ufeff")); validJSON(document) {
		return document
	}
	if formField != "" {
		if document := []byte(formValue(body, formField)); validJSON(document) {
			return document
		}
	}
	return nil
}

// maxDepth is the nesting beyond which encoding/json calls a document invalid.
const maxDepth = 10000

// validJSON keeps gjson from picking an id out of something that only contains
// JSON, such as the first line of a batch. gjson's own check is the faster, but
// it recurses, so it gets only documents with too few brackets to be deep.
func validJSON(b []byte) bool {
	if bytes.Count(b, []byte("{"))+bytes.Count(b, []byte("[")) <= maxDepth {
		return gjson.ValidBytes(b)
	}
	return json.Valid(b)
}

func jsonValue(document []byte, path string) string {
	switch v := gjson.GetBytes(document, path); v.Type {
	case gjson.String:
		return v.Str
	case gjson.Number:
		return v.Raw // a float64 would round ids above 2^53
	default:
		return ""
	}
}

// formValue returns the first field of that name, decoding nothing else.
func formValue(body []byte, name string) string {
	start := []byte(url.QueryEscape(name) + "=")
	for pair := range bytes.SplitSeq(body, []byte("&")) {
		if escaped, ok := bytes.CutPrefix(pair, start); ok {
			value, _ := url.QueryUnescape(string(escaped)) // empty if unreadable
			return value
		}
	}
	return ""
}
