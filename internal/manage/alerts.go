package manage

import (
	"time"

	"github.com/belay/belay/internal/model"
)

// Alerts say what the operator is told of a source, besides its destinations' failing.
type Alerts struct {
	Refusals          int32 `json:"refusals,omitzero" doc:"This many signatures refused within five minutes"`
	SilenceSeconds    int32 `json:"silenceSeconds,omitzero" doc:"No event for this long"`
	BacklogAgeSeconds int32 `json:"backlogAgeSeconds,omitzero" doc:"An event still owed after this long"`
	DeadLetters       *bool `json:"deadLetters,omitzero" doc:"A destination has a dead letter. True if left out"`
}

// AlertsOf returns a source's alerts in the form in which they are given.
func AlertsOf(source *model.Source) Alerts {
	a := source.Alerts
	return Alerts{int32(a.Refusals), int32(a.Silence.Seconds()), int32(a.BacklogAge.Seconds()), new(!a.MuteDeadLetters)}
}

func setAlerts(source *model.Source, in Optional[Alerts]) error {
	const negative = "cannot be negative; leave it out to turn that alert off"
	switch a := in.Value; {
	case a.Refusals < 0:
		return invalid("alerts.refusals", negative)
	case a.SilenceSeconds < 0:
		return invalid("alerts.silenceSeconds", negative)
	case a.BacklogAgeSeconds < 0:
		return invalid("alerts.backlogAgeSeconds", negative)
	case in.Given:
		source.Alerts = model.Alerts{
			Refusals: int(a.Refusals), Silence: time.Duration(a.SilenceSeconds) * time.Second, BacklogAge: time.Duration(a.BacklogAgeSeconds) * time.Second,
			MuteDeadLetters: a.DeadLetters != nil && !*a.DeadLetters,
		}
	}
	return nil
}
