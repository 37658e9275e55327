package store

import "github.com/belay/belay/internal/model"

// An Outcome is a delivery as it now stands, with the attempt that left it so.
type Outcome struct {
	model.Delivery
	Attempt *model.Attempt // nil if it ended without one
	Lease   model.Lease    // under which it came about
	Health  *model.Health  // the endpoint's, if it has changed
}

// endsTurn reports whether the delivery has been first for its ordering key, and no longer is.
func (o *Outcome) endsTurn() bool { return o.OrderKey.Hash != 0 && o.State != model.Pending }

const (
	insertPending = `INSERT INTO belay.pending (endpoint_id, message_id, resend_id, app_id, due_at, attempts, size)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`
	wherePending = ` WHERE endpoint_id = $1 AND message_id = $2 AND resend_id = $3`

	// Success is final: a resend that fails does not undo it.
	keepSuccess = ` ON CONFLICT (endpoint_id, message_id) DO UPDATE SET state = excluded.state, reason = excluded.reason
		WHERE deliveries.state <> 1`
	insertEnded = `INSERT INTO belay.deliveries (endpoint_id, message_id, app_id, state, reason)
		VALUES ($1, $2, $3, $4, $5)` + keepSuccess
)

func addID(rows *Rows, id model.DeliveryID) *Rows {
	return rows.Add().Int(int64(id.EndpointID)).Int(int64(id.MessageID)).Int(int64(id.ResendID))
}

func addPending(rows *Rows, d *model.Delivery) {
	addID(rows, d.DeliveryID).Int(int64(d.AppID)).Int(micros(d.DueAt)).Int(int64(d.Attempts)).Int(d.Size)
}

func addEnded(rows *Rows, d *model.Delivery) {
	rows.Add().Int(int64(d.EndpointID)).Int(int64(d.MessageID)).Int(int64(d.AppID)).Int(int64(d.State)).Text(d.Reason)
}

// writeOutcomes may be given the same outcomes again, after a commit whose
// result was lost, and then changes nothing. Of a shard that has changed hands
// it writes only the attempts: they happened, but the state is the new owner's.
func writeOutcomes(b Batch, outcomes []Outcome, fences fences) {
	var attempts, retries, holders, finished, ended Rows
	health := map[model.ID]*model.Health{}
	for i := range outcomes {
		o := &outcomes[i]
		if a := o.Attempt; a != nil {
			attempts.Add().Int(int64(a.MessageID)).Int(int64(a.ID)).Int(int64(a.EndpointID)).Int(int64(a.AppID)).
				Int(flag(a.Manual)).Int(int64(a.Status)).Int(a.Duration.Microseconds()).Text(a.URL).Blob(a.Response)
		}
		if !fences.hold(o.Lease) {
			continue
		}
		if o.Health != nil {
			health[o.EndpointID] = o.Health
		}
		if o.State == model.Pending {
			addID(&retries, o.DeliveryID).Int(micros(o.DueAt)).Int(int64(o.Attempts)).Int(int64(o.Failures)).
				Int(micros(o.FailedAt)).Int(micros(o.PlannedAt)).Int(int64(o.LeaseID))
			continue
		}
		if o.endsTurn() && o.State == model.Failed {
			holders.Add().Int(int64(o.EndpointID)).Int(o.OrderKey.Hash).Int(int64(o.MessageID))
		}
		addID(&finished, o.DeliveryID)
		if o.ResendID == 0 {
			addEnded(&ended, &o.Delivery)
			continue
		}
		// One statement may not write a row twice, and a resend shares its row
		// with the scheduled delivery.
		var resend Rows
		addEnded(&resend, &o.Delivery)
		b.Exec(insertEnded, &resend, nil)
		if o.State == model.Succeeded {
			addID(&finished, model.DeliveryID{EndpointID: o.EndpointID, MessageID: o.MessageID})
		}
	}
	b.Exec(`INSERT INTO belay.attempts (message_id, id, endpoint_id, app_id, manual, status, duration, url, response)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING`, &attempts, nil)
	b.Exec(`UPDATE belay.pending SET due_at = $4, attempts = $5, failures = $6, failed_at = $7, planned_at = $8, lease_id = $9`+
		wherePending, &retries, nil)
	b.Exec(holdKey, &holders, nil)
	b.Exec(`DELETE FROM belay.pending`+wherePending, &finished, nil)
	b.Exec(insertEnded, &ended, nil)
	writeHealth(b, health)
}
