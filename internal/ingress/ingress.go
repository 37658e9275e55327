// Package ingress is the HTTP surface that providers call. It verifies a
// request, hands it to intake, and answers 2xx only once it is on disk. It knows
// nothing of the store or of delivery.
package ingress

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/belay/belay/internal/intake"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/signature"
)

// Options are the server settings that bear on ingress.
type Options struct {
	PublicURL string // without a trailing slash
	MaxBody   int64
}

// A Handler serves the sources' URLs.
type Handler struct {
	intake  *intake.Intake
	log     *slog.Logger
	options Options
	budget  *budget
}

// New returns a Handler.
func New(in *intake.Intake, log *slog.Logger, options Options) *Handler {
	return &Handler{intake: in, log: log, options: options, budget: newBudget(budgetSize)}
}

// Register adds the sources' URLs to mux.
func (h *Handler) Register(mux *http.ServeMux) {
	mux.Handle("/in/{source}", h)
	mux.Handle("/in/{source}/{$}", h) // providers do not follow redirects
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	upload := h.budget.begin(w, r, h.options.MaxBody)
	event, receipt, err := h.receive(r, upload)
	if err != nil {
		h.refuse(w, upload, event, err)
		return
	}
	if h.log.Enabled(r.Context(), slog.LevelDebug) {
		attrs := []slog.Attr{
			slog.String("source", r.PathValue("source")), slog.String("event_id", clip(event.ID)),
			slog.String("type", clip(event.Type)), slog.Int("status", http.StatusOK),
		}
		text := "repeat"
		if receipt.Message != nil {
			text = "accepted"
			attrs = append(attrs, slog.String("message", receipt.Message.PublicID()), slog.Int("deliveries", receipt.Deliveries))
		}
		h.log.LogAttrs(r.Context(), slog.LevelDebug, text, attrs...)
	}
	// The body stays empty, as some providers act on what it says.
	w.WriteHeader(http.StatusOK)
}

// receive verifies and stores one request.
func (h *Handler) receive(r *http.Request, upload *upload) (event signature.Event, _ intake.Receipt, _ error) {
	arrived := time.Now()
	app := model.SourceUIDPrefix + r.PathValue("source")
	snapshot, err := h.intake.Snapshot(r.Context(), app)
	if err != nil {
		return event, intake.Receipt{}, err
	}
	keys, err := door(snapshot, arrived)
	if err != nil {
		return event, intake.Receipt{}, err
	}
	if r.Method != http.MethodPost {
		return event, intake.Receipt{}, errMethod
	}
	if r.ContentLength > h.options.MaxBody {
		return event, intake.Receipt{}, errTooLarge
	}
	request := signature.Request{Method: r.Method, URL: snapshot.Source.URL(h.options.PublicURL, r.URL.RawQuery), Header: r.Header}
	if err := keys.Screen(request, arrived); err != nil {
		return event, intake.Receipt{}, err
	}

	defer upload.release()
	if request.Body, err = upload.read(); err != nil {
		return event, intake.Receipt{}, err
	}

	receipt, err := h.intake.Accept(r.Context(), app, func(snapshot *model.Snapshot) (intake.Draft, error) {
		keys, err := door(snapshot, arrived)
		if err != nil {
			return intake.Draft{}, err
		}
		if event, err = keys.Verify(request, arrived); err != nil {
			return intake.Draft{}, err
		}
		return draft(snapshot.ID, keys, r, request.Body, event), nil
	})
	return event, receipt, err
}

// door returns the keys of a source that takes requests.
func door(snapshot *model.Snapshot, now time.Time) (*model.Keys, error) {
	if snapshot.Source == nil || snapshot.Source.Origin == model.Retired {
		return nil, intake.ErrNotFound
	}
	return snapshot.SourceKeys(now)
}

var errMethod = errors.New("a source takes POST only")
