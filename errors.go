package belay

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/manage"
)

// Every error of Publish, EnsureApplication and EnsureEndpoint wraps one of these.
var (
	// ErrInvalid means that the call can never succeed as it is. The error names the field.
	ErrInvalid = errors.New("invalid")
	// ErrTooLarge means that the payload is larger than max_body.
	ErrTooLarge = errors.New("too large")
	// ErrNotFound means that there is no such application.
	ErrNotFound = errors.New("not found")
	// ErrDuplicate means that the message was stored before, and is not stored again.
	ErrDuplicate = errors.New("duplicate")
	// ErrUnavailable means that the store is full, busy or away, or that the
	// context ended. The call may yet take effect, so repeat a message with the
	// same EventID or IdempotencyKey.
	ErrUnavailable = errors.New("unavailable")
	// ErrClosed means that the gateway has been closed, and the call did nothing.
	ErrClosed = errors.New("the gateway is closed")
)

// call takes one use case for the program. A conflict in it is given as onConflict.
func (g *Gateway) call(ctx context.Context, onConflict error, do func(*manage.Caller) error) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.calls.Done()
	err := ctx.Err()
	if err == nil {
		err = do(g.wiring.Load().manager.Program())
	}
	if err == nil {
		return nil
	}
	r, refused := errors.AsType[*manage.Error](err)
	if !refused {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	kind := ErrInvalid
	switch r.Kind {
	case manage.TooLarge:
		kind = ErrTooLarge
	case manage.NotFound:
		kind = ErrNotFound
	case manage.Conflict:
		kind = onConflict
	}
	return fmt.Errorf("%w: %w", kind, &manage.Error{Field: fieldName(r.Field), Text: r.Text})
}

// fieldName turns the API's name for a field into ours.
func fieldName(name string) string {
	switch name {
	case "":
		return ""
	case "uid", "url":
		return strings.ToUpper(name)
	case "eventId":
		return "EventID"
	case "key":
		return "Secret"
	case "transformationsParams.headers":
		return "ContentType"
	}
	name = strings.TrimPrefix(name, "transformationsParams.")
	return strings.ToUpper(name[:1]) + name[1:]
}
