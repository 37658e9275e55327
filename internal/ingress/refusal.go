package ingress

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/signature"
)

// A refusal is an answer other than 2xx.
type refusal struct {
	status int
	reason string // a stable name
	text   string // for the sender
}

// classify turns an error into an answer. Whatever is not the sender's fault is
// 503, since some providers give up on an event after any 4xx.
func (h *Handler) classify(err error) refusal {
	if invalid, ok := errors.AsType[*signature.Error](err); ok {
		return refusal{http.StatusUnauthorized, string(invalid.Reason), invalid.Message}
	}
	switch {
	case errors.Is(err, intake.ErrNotFound):
		return refusal{http.StatusNotFound, "unknown_source", "there is no source of this name"}
	case errors.Is(err, errMethod):
		return refusal{http.StatusMethodNotAllowed, "method", errMethod.Error()}
	case errors.Is(err, errTooLarge):
		return refusal{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is larger than the %d bytes that max_body allows", h.options.MaxBody)}
	case errors.Is(err, errSlow):
		return refusal{http.StatusRequestTimeout, "slow_body", errSlow.Error()}
	case errors.Is(err, errBroken):
		return refusal{http.StatusBadRequest, "broken_body", errBroken.Error()}
	case errors.Is(err, errNoMemory):
		return refusal{http.StatusServiceUnavailable, "busy", errNoMemory.Error()}
	}
	return refusal{http.StatusServiceUnavailable, "unavailable", "the event could not be stored; send it again later"}
}

func (h *Handler) refuse(w http.ResponseWriter, u *upload, event signature.Event, err error) {
	r, answer := u.request, h.classify(err)
	attrs := []slog.Attr{
		slog.String("source", clip(r.PathValue("source"))), slog.Int("status", answer.status),
		slog.String("reason", answer.reason), slog.String("error", err.Error()), slog.String("from", r.RemoteAddr),
	}
	level, text := slog.LevelWarn, "request refused"
	switch answer.status {
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
		level, text = slog.LevelError, "event not stored"
		attrs = append(attrs, slog.String("event_id", clip(event.ID)), slog.String("type", clip(event.Type)))
	}
	h.log.LogAttrs(r.Context(), level, text, attrs...)

	// The length makes the answer complete while the handler is still discarding.
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.text)+1))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !u.whole {
		w.Header().Set("Connection", "close")
		defer u.discard()
	}
	w.WriteHeader(answer.status)
	fmt.Fprintln(w, answer.text)
}
