package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belay/belay/internal/model"
)

const (
	maxSettingsBody = 1 << 20
	// A small body is read without asking for memory.
	smallBody  = 64 << 10
	memoryWait = 5 * time.Second
	// Claiming a long body gets a sender no more than this until it has sent some.
	firstStep = 4 << 10

	bodyTimeout = 60 * time.Second
	// bodyPause is the longest that a sender may send nothing.
	bodyPause = 10 * time.Second
)

var errNoMemory = errors.New("too many large bodies are being read")

// bodies bounds one kind of request body: each, and all that are held at once.
type bodies struct {
	limit  int64
	memory *semaphore.Weighted
}

// newBodies counts each body twice against the budget, as it is read and as it
// is decoded.
func newBodies(limit, budget int64) *bodies {
	return &bodies{limit: limit, memory: semaphore.NewWeighted(max(limit, budget/2))}
}

// read returns a request's body. Call release once it is no longer held, error or not.
func (b *bodies) read(w http.ResponseWriter, r *http.Request) (_ []byte, release func(), _ error) {
	release = func() {}
	if r.ContentLength > b.limit {
		return nil, release, b.explain(&http.MaxBytesError{})
	}
	body := &timedBody{http.MaxBytesReader(w, r.Body, b.limit), http.NewResponseController(w), time.Now().Add(bodyTimeout)}
	buffer := new(bytes.Buffer)
	for _, step := range [...]int64{firstStep, smallBody} {
		had := int64(buffer.Len())
		buffer.Grow(int(max(min(r.ContentLength, step)-had, 0)) + bytes.MinRead + 1)
		if n, err := buffer.ReadFrom(io.LimitReader(body, step-had)); err != nil || had+n < step {
			return buffer.Bytes(), release, b.explain(err)
		}
	}

	size := r.ContentLength
	if size < 0 {
		size = b.limit
	}
	ctx, cancel := context.WithTimeout(r.Context(), memoryWait)
	defer cancel()
	if b.memory.Acquire(ctx, size) != nil {
		return nil, release, errNoMemory
	}
	buffer.Grow(int(max(r.ContentLength-smallBody, 0)) + bytes.MinRead)
	_, err := buffer.ReadFrom(body)
	return buffer.Bytes(), func() { b.memory.Release(size) }, b.explain(err)
}

// A timedBody gives up on a sender who pauses, or who takes too long in all.
type timedBody struct {
	body       io.Reader
	controller *http.ResponseController
	end        time.Time
}

func (t *timedBody) Read(p []byte) (int, error) {
	_ = t.controller.SetReadDeadline(model.Earliest(time.Now().Add(bodyPause), t.end)) // a server that cannot has timeouts of its own
	n, err := t.body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = t.controller.SetReadDeadline(time.Time{}) // or it would cancel a long poll
	}
	return n, err
}

func (b *bodies) explain(err error) error {
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return &problem{http.StatusRequestEntityTooLarge, codeTooLarge, fmt.Sprintf("the body is larger than the %d bytes that this route takes", b.limit)}
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return &problem{http.StatusRequestTimeout, codeGeneric, "the body came too slowly"}
	} else if err != nil {
		return &problem{http.StatusBadRequest, codeGeneric, "the body ended early or is badly framed"}
	}
	return nil
}
