package api

import (
	"context"
	"encoding/binary"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

// storeWait is how long a request waits for the store, once for its token and
// once for its work. Reading its body is apart from both.
const storeWait = 10 * time.Second

// An operation is one route.
type operation struct {
	id      string
	pattern string // the method, and the path after the prefix
	status  int
	// action lets a request be refused before it is read. The use case decides again.
	action  manage.Action
	summary string
}

// none stands for the query, the body or the answer of a route that has none.
type none struct{}

func isNone[T any]() bool {
	_, ok := any(new(T)).(*none)
	return ok
}

// A call is an authenticated request.
type call struct {
	*manage.Caller
	ctx     context.Context // ends storeWait after the body has been read
	request *http.Request
	status  int
}

type callKey struct{}

// startWork gives the call its time with the store.
func (c *call) startWork() (end context.CancelFunc) {
	c.ctx, end = context.WithTimeout(c.request.Context(), storeWait)
	return end
}

func (c *call) path(name string) string { return c.request.PathValue(name) }

// app returns the application in the path, which may be named as a source.
func (c *call) app() string {
	if name := c.path("source_name"); name != "" {
		return model.SourceUIDPrefix + name
	}
	return c.path("app_id")
}

func (c *call) endpoint() manage.EndpointRef {
	return manage.EndpointRef{App: c.app(), Endpoint: c.path("endpoint_id")}
}

func (c *call) message() manage.MessageRef {
	return manage.MessageRef{App: c.app(), Message: c.path("msg_id")}
}

// idempotencyKey returns the call's key together with its path, or "" if it has none.
func (c *call) idempotencyKey() string {
	key := c.request.Header.Get("Idempotency-Key")
	if key == "" || c.request.Method != http.MethodPost {
		return ""
	}
	return c.request.URL.Path + "\n" + key
}

// made sets the status of a call that may or may not create something.
func (c *call) made(created bool) {
	if c.status = http.StatusOK; created {
		c.status = http.StatusCreated
	}
}

// admit authenticates a request, and checks that it may take an action.
func (h *Handler) admit(r *http.Request, action manage.Action) (*call, error) {
	authenticate := (*manage.Manager).Authenticate
	if portalOnly(r) {
		if !action.OpenToPortal() {
			return nil, errAdminRoute
		}
		authenticate = (*manage.Manager).AuthenticatePortal
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, &manage.Error{Kind: manage.Unauthenticated, Text: "send a token, in the header Authorization: Bearer <token>"}
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeWait)
	defer cancel()
	caller, err := authenticate(h.manager, ctx, strings.TrimSpace(token))
	if err != nil {
		return nil, err
	}
	if action != manage.Send { // the busiest, and never in the audit log
		caller.From(model.SenderAddress(r.RemoteAddr, r.Header.Values("X-Forwarded-For"), h.options.TrustedProxies))
	}
	c := &call{Caller: caller, request: r}
	return c, c.Authorize(ctx, action, c.app())
}

// A handler gets a query Q and a body B, and answers with A.
type handler[Q, B, A any] func(*call, *Q, *B) (A, error)

// route serves an operation in JSON. A POST that is repeated with its
// idempotency key gets the first answer.
func route[Q, B, A any](h *Handler, op operation, handle handler[Q, B, A]) {
	serve(h, op, h.settings, describe[B, A](h, op), func(w http.ResponseWriter, c *call, query *Q, body *B) error {
		kept, err := c.Once(c.ctx, c.idempotencyKey(), func(caller *manage.Caller) ([]byte, error) {
			c.Caller = caller
			answer, err := handle(c, query, body)
			status := binary.BigEndian.AppendUint16(nil, uint16(c.status))
			if err != nil || isNone[A]() {
				return status, err
			}
			return appendJSON(status, answer)
		})
		if err == nil {
			writeJSON(w, int(binary.BigEndian.Uint16(kept)), kept[2:])
		}
		return err
	})
}

// sendRoute serves an operation that makes a message. Its idempotency key is
// for the handler to pass on, since it is stored in the message's own commit.
func sendRoute[Q, B any](h *Handler, op operation, limit *bodies, handle handler[Q, B, MessageOut]) {
	serve(h, op, limit, describe[B, MessageOut](h, op), inJSON(handle))
}

// inJSON writes a handler's answer, and keeps nothing of it.
func inJSON[Q, B, A any](handle handler[Q, B, A]) func(http.ResponseWriter, *call, *Q, *B) error {
	return func(w http.ResponseWriter, c *call, query *Q, body *B) error {
		answer, err := handle(c, query, body)
		var text []byte
		if err == nil && !isNone[A]() {
			text, err = appendJSON(nil, &answer)
		}
		if err == nil {
			writeJSON(w, c.status, text)
		}
		return err
	}
}

// serve takes a request through token, query and body, in that order. The body
// is not left to huma, which would decode it twice, once through maps and floats.
func serve[Q, B any](h *Handler, op operation, limit *bodies, described huma.Operation, answer func(http.ResponseWriter, *call, *Q, *B) error) {
	described.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		c, err := h.admit(r, op.action)
		if err != nil {
			h.refuse(w, r, err)
			return
		}
		c.status = op.status
		next(huma.WithValue(ctx, callKey{}, c))
	}}
	run := func(w http.ResponseWriter, c *call, query *Q) error {
		body := new(B)
		if !isNone[B]() {
			data, release, err := limit.read(w, c.request)
			defer release()
			if err != nil {
				return err
			}
			if err := decodeJSON(data, body); err != nil {
				return err
			}
		}
		defer c.startWork()()
		return answer(w, c, query, body)
	}
	huma.Register(h.huma, described, func(ctx context.Context, query *Q) (*huma.StreamResponse, error) {
		c := ctx.Value(callKey{}).(*call)
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			_, w := humago.Unwrap(ctx)
			if err := run(w, c, query); err != nil {
				h.refuse(w, c.request, err)
			}
		}}, nil
	})
}

// show turns the result of a use case into an answer.
func show[T, A any](view func(T) A, result T, err error) (answer A, _ error) {
	if err != nil {
		return answer, err
	}
	return view(result), nil
}
