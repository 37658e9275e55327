package intake

import (
	"time"

	"github.com/belay/belay/internal/model"
)

// route returns a delivery for each endpoint that asks for the message. One
// that cannot have it now gets a skipped delivery, which records why.
func route(snapshot *model.Snapshot, d Draft, now time.Time) []model.Delivery {
	m := d.Message
	dueAt := now
	if m.DeliverAt.After(now) {
		dueAt = m.DeliverAt
	}
	var deliveries []model.Delivery
	for _, e := range snapshot.Endpoints {
		if e.ID != d.Only && (d.Only != 0 || !e.Subscribes(m)) || e.Origin == model.Retired {
			continue
		}
		delivery := model.Delivery{
			DeliveryID: model.DeliveryID{EndpointID: e.ID}, AppID: snapshot.ID, DueAt: dueAt, Size: m.Payload.Size(),
		}
		if e.Disabled {
			delivery.State, delivery.Reason = model.Skipped, model.ReasonDisabled
		}
		deliveries = append(deliveries, delivery)
	}
	return deliveries
}
