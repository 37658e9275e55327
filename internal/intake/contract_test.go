package intake

import (
	"testing"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

func TestARecoveredEventMeetsTheContractAsALiveOneDoes(t *testing.T) {
	scheme, _ := schemes.Lookup("stripe")
	snapshot := &model.Snapshot{Application: model.Application{ID: 1, Source: &model.Source{
		Scheme: scheme, Secrets: model.NewSecrets("whsec_a"), Contract: model.Contract{Mode: model.LiveMode},
	}}}
	for body, want := range map[string]model.Reason{`{"livemode":true}`: "", `{"livemode":false}`: model.ReasonNotLive} {
		d, err := SourceDraft(snapshot, "evt_1", "invoice.paid", &model.Payload{Body: []byte(body)})
		if err != nil || d.Message.Withheld != want {
			t.Errorf("%s: got %+v, %v; want it withheld as %q", body, d.Message, err, want)
		}
	}
}
