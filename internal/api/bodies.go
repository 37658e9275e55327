package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxSettingsBody = 1 << 20
	// A small body is read without asking for memory.
	smallBody  = 64 << 10
	memoryWait = 5 * time.Second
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
	body := http.MaxBytesReader(w, r.Body, b.limit)
	buffer := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, smallBody)+bytes.MinRead+1))
	if n, err := buffer.ReadFrom(io.LimitReader(body, smallBody)); err != nil || n < smallBody {
		return buffer.Bytes(), release, b.explain(err)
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

func (b *bodies) explain(err error) error {
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return &problem{http.StatusRequestEntityTooLarge, codeTooLarge, fmt.Sprintf("the body is larger than the %d bytes that this route takes", b.limit)}
	} else if err != nil {
		return &problem{http.StatusBadRequest, codeGeneric, "the body ended early, came too slowly or is badly framed"}
	}
	return nil
}
