package intake

import (
	"time"

	"github.com/belay/belay/internal/expr"
	"github.com/belay/belay/internal/model"
)

// route returns a delivery for each endpoint that subscribes to the message. One
// that is not to be sent it gets a delivery that has ended, and says why.
func route(snapshot *model.Snapshot, d Draft, now time.Time) []model.Delivery {
	m := d.Message
	dueAt := now
	if m.DeliverAt.After(now) {
		dueAt = model.Earliest(m.DeliverAt, model.Never.Add(-time.Second))
	}
	var input *expr.Input
	var deliveries []model.Delivery
	for _, e := range snapshot.Endpoints {
		if !d.isFor(e) {
			continue
		}
		delivery := model.Delivery{
			DeliveryID: model.DeliveryID{EndpointID: e.ID}, AppID: snapshot.ID, DueAt: dueAt, Size: m.Payload.Size(),
			OrderKey: model.NewOrderKey(m.OrderingKey),
		}
		if d.Only == 0 && (e.Filter != "" || e.OrderBy != "") {
			if input == nil {
				input = NewInput(&snapshot.Application, m)
			}
			evaluate(&delivery, e, input)
		}
		if e.Disabled && delivery.State == model.Pending {
			delivery.State, delivery.Reason = model.Skipped, model.ReasonDisabled
		}
		deliveries = append(deliveries, delivery)
	}
	return deliveries
}

func (d *Draft) isFor(e *model.Endpoint) bool {
	switch {
	case e.Origin == model.Retired:
		return false
	case d.Only != 0:
		return e.ID == d.Only
	}
	return e.Subscribes(d.Message)
}

// NewInput returns what an application's expressions see of a message.
func NewInput(app *model.Application, m *model.Message) *expr.Input {
	input := &expr.Input{Type: m.EventType, Headers: m.Payload.Headers.All(), Body: m.Payload.Body}
	if app.Source != nil {
		input.FormField = app.Source.Scheme.JSONFormField
	}
	return input
}

// evaluate applies an endpoint's expressions. One that fails makes a dead
// letter, as neither sending nor skipping would be known to be right.
func evaluate(delivery *model.Delivery, e *model.Endpoint, input *expr.Input) {
	if e.Filter != "" {
		switch wanted, err := expr.Filter(e.Filter, input); {
		case err != nil:
			delivery.State, delivery.Reason = model.Failed, "the filter failed: "+err.Error()
			return
		case !wanted:
			delivery.State, delivery.Reason = model.Skipped, model.ReasonFiltered
			return
		}
	}
	if e.OrderBy != "" {
		key, err := expr.Key(e.OrderBy, input)
		if delivery.OrderKey = model.NewOrderKey(key); err != nil {
			delivery.State, delivery.Reason = model.Failed, "order_by failed: "+err.Error()
		}
	}
}
