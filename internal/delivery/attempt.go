package delivery

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/belay/belay/internal/egress"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

// A result is an attempt, and what it means for the lane.
type result struct {
	*model.Attempt
	began    time.Time
	strained bool // the receiver is overloaded, or asks for fewer requests
	cutOff   bool // we ended it ourselves, so it does not count
}

// attempt signs and sends a job. First tries, retries and resends all come here.
func (d *Dispatcher) attempt(ctx context.Context, snapshot *model.Snapshot, e *model.Endpoint, j *job) result {
	r := result{began: time.Now(), Attempt: &model.Attempt{
		ID: d.store.NewID(), AppID: j.AppID, EndpointID: e.ID, MessageID: j.MessageID, Manual: j.ResendID != 0, URL: e.URL,
	}}
	var response egress.Response
	request, err := newRequest(snapshot, e, j, d.options, r.began)
	if err == nil {
		response, err = d.client.Post(ctx, request)
	}
	r.Duration = time.Since(r.began)

	if err != nil {
		failure, _ := errors.AsType[*egress.Failure](err)
		r.Response = []byte(err.Error())
		r.strained = failure != nil && failure.Kind == egress.KindTimeout
		r.cutOff = ctx.Err() != nil
	} else {
		r.Status, r.Response = response.Status, response.Body
		r.strained = r.Status == http.StatusTooManyRequests || r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout
	}
	if !r.cutOff {
		d.logAttempt(ctx, snapshot, e, j, r, err)
	}
	return r
}

// outcome decides where a delivery stands after an attempt.
func outcome(e *model.Endpoint, delivery model.Delivery, r result, now time.Time) store.Outcome {
	delivery.Attempts++
	wait, again := e.RetrySchedule().Wait(delivery.Attempts, rand.Float64())
	switch {
	case r.Succeeded():
		delivery.State = model.Succeeded
	case again && !r.Manual:
		delivery.DueAt = now.Add(wait)
	default:
		delivery.State, delivery.Reason = model.Failed, model.ReasonExhausted
	}
	return store.Outcome{Delivery: delivery, Attempt: r.Attempt}
}

func (d *Dispatcher) logAttempt(ctx context.Context, snapshot *model.Snapshot, e *model.Endpoint, j *job, r result, err error) {
	level, text := slog.LevelDebug, "delivered"
	switch {
	case r.Succeeded():
	case r.Manual || j.Attempts < len(e.RetrySchedule()):
		level, text = slog.LevelWarn, "attempt failed"
	default:
		level, text = slog.LevelError, "last attempt failed; the delivery is a dead letter"
	}
	if !d.log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{
		slog.String("app", snapshot.Label()), slog.String("endpoint", e.Label()),
		slog.String("message", j.message.PublicID()), slog.String("event_id", j.message.EventID),
		slog.String("type", j.message.EventType), slog.Int("attempt", j.Attempts+1),
		slog.Int("status", r.Status), slog.Duration("duration", r.Duration.Round(time.Microsecond)),
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	d.log.LogAttrs(ctx, level, text, attrs...)
}
