package ingress

import (
	"container/list"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/model"
)

const (
	// bodyTimeout is the time allowed for a whole body: 32 MiB at about 4 Mbit/s.
	bodyTimeout = 60 * time.Second
	// bodyPause is the longest that a sender may send nothing.
	bodyPause = 10 * time.Second

	// The rest of a refused body is discarded for this long, or until such a pause.
	discardTimeout = 5 * time.Second
	discardPause   = time.Second

	// A buffer grows in these steps, then to the full length, so that claiming a
	// long body gets a sender nothing until it has sent some.
	firstStep = 4 << 10
	smallBody = 64 << 10
)

var (
	errTooLarge = errors.New("the body is over the limit")
	errSlow     = errors.New("the body came too slowly")
	errBroken   = errors.New("the body ended early or is badly framed")
	errNoMemory = errors.New("too many bodies are being read; send it again later")
)

// An upload is a request's body, from its first byte until it has been answered.
type upload struct {
	budget     *budget
	request    *http.Request
	controller *http.ResponseController
	limit      int64
	began      time.Time
	received   atomic.Int64
	cutOff     atomic.Bool
	whole      bool // none of it is left to read

	// These belong to the budget's mutex.
	held         int64
	reading      *list.Element // nil while it waits for memory, and once it is whole
	readingSince time.Time
}

func (b *budget) begin(w http.ResponseWriter, r *http.Request, limit int64) *upload {
	return &upload{
		budget: b, request: r, controller: http.NewResponseController(w), limit: limit, began: time.Now(), whole: r.ContentLength == 0,
	}
}

// release returns the body's memory to the budget.
func (u *upload) release() { u.budget.shrink(u, 0) }

// read returns the whole body.
func (u *upload) read() ([]byte, error) {
	// One byte more than can be right shows the end, or that there is too much.
	room := u.limit + 1
	if length := u.request.ContentLength; length >= 0 {
		room = length + 1
	}
	var body []byte
	for {
		if len(body) == cap(body) {
			if int64(len(body)) == room {
				return nil, errTooLarge
			}
			size, err := u.grow(int64(len(body)), room)
			if err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := u.readSome(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > u.limit:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			u.whole = true
			u.budget.shrink(u, int64(cap(body)))
			_ = u.controller.SetReadDeadline(time.Time{}) // or it would cancel the request while it commits
			return body, nil
		case err != nil && u.cutOff.Load():
			return nil, errNoMemory // it broke no rule, so it must be sent again
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, errSlow
		case err != nil:
			return nil, errBroken
		}
	}
}

// grow gets memory for the next buffer and returns its size. Past a small body
// it asks at once for all that can be needed, so that large uploads never each
// hold a part while waiting for the rest.
func (u *upload) grow(have, room int64) (int64, error) {
	size := min(max(16*have, firstStep), room)
	need := size
	if size > smallBody {
		need, size = room, 2*have
		if u.request.ContentLength >= 0 || size >= u.limit {
			size = room
		}
	}
	return size, u.budget.take(u, need)
}

func (u *upload) readSome(buffer []byte) (int, error) {
	_ = u.allow(bodyPause, u.began.Add(bodyTimeout)) // a server that cannot has timeouts of its own
	if u.cutOff.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := u.request.Body.Read(buffer)
	u.received.Add(int64(n))
	return n, err
}

// discard sends the answer, and then reads on for a while. Closing on unread
// bytes resets the connection, and a sender that is still writing would see
// that in place of the answer.
func (u *upload) discard() {
	if errors.Join(u.controller.EnableFullDuplex(), u.controller.Flush()) != nil {
		return
	}
	for end := time.Now().Add(discardTimeout); u.allow(discardPause, end) == nil; {
		if _, err := io.CopyN(io.Discard, u.request.Body, firstStep); err != nil {
			return
		}
	}
}

// allow gives the next read until the pause is over or the end has come.
func (u *upload) allow(pause time.Duration, end time.Time) error {
	return u.controller.SetReadDeadline(model.Earliest(time.Now().Add(pause), end))
}

// cut makes the upload give up its memory. Any goroutine may call it.
func (u *upload) cut() {
	u.cutOff.Store(true)
	_ = u.controller.SetReadDeadline(time.Now())
}
