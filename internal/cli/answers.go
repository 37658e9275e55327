package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
)

// A shown value is what the server said, both read and as --json prints it.
type shown[T any] struct {
	value T
	raw   json.RawMessage
}

func (s *shown[T]) UnmarshalJSON(data []byte) error {
	s.raw = bytes.Clone(data)
	return json.Unmarshal(data, &s.value)
}

func (s shown[T]) MarshalJSON() ([]byte, error) { return s.raw, nil }

// decoded reads the result of a call.
func decoded[T any](answer []byte, err error) (value T, _ error) {
	if err == nil && json.Unmarshal(answer, &value) != nil {
		err = failure{fmt.Errorf("the server answered, and %w", errNotBelay)}
	}
	return value, err
}

// encoded is for a request's body, which holds nothing that JSON cannot.
func encoded[T any](body T) []byte {
	text, _ := json.Marshal(body)
	return text
}

// listOf yields the items of a list, page by page, and ends with any error.
func listOf[T any](ctx context.Context, c *client, path string, query url.Values) iter.Seq2[T, error] {
	type page struct {
		Data     []T
		Iterator string
		Done     bool
	}
	return func(yield func(T, error) bool) {
		next := url.Values{}
		maps.Copy(next, query)
		for {
			p, err := decoded[page](c.call(ctx, http.MethodGet, path+"?"+next.Encode(), nil))
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range p.Data {
				if !yield(item, nil) {
					return
				}
			}
			if p.Done || p.Iterator == "" {
				return
			}
			next.Set("iterator", p.Iterator)
		}
	}
}

// wholeList is listOf for a list that is short.
func wholeList[T any](ctx context.Context, c *client, path string, query url.Values) (items []T, _ error) {
	for item, err := range listOf[T](ctx, c, path, query) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
