package web

import (
	"context"
	"time"

	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

type heldView struct {
	Messages table[suspectRow]
	Actions  []action // on all of them
	Holding  bool
}

type suspectRow struct {
	Message link
	EventID string
	At      time.Time
	Actions []action
}

// allHeld stands in a path for every held message.
const allHeld = "all"

var heldPage = parse[heldView]("held")

func (v *visit) listHeld() error {
	list, err := v.ListHeld(v.ctx, v.app.Source.Name, v.page(true))
	if err != nil {
		return err
	}
	h := heading{Title: "Held messages", Crumbs: v.crumbs(), Note: "These may be forged. Compare them with the provider’s log, discard those that it does not have, and release the rest."}
	return heldPage.render(v, h, heldView{
		Actions: v.heldActions(allHeld, " all"), Holding: v.app.AwaitsHold(0),
		Messages: tableOf(v, list, func(e *model.Entry) suspectRow {
			m := e.Message
			return suspectRow{v.messageLink(m), m.EventID, m.ID.Time(), v.heldActions(m.PublicID(), "")}
		}),
	})
}

func (v *visit) heldActions(which, suffix string) []action {
	if !v.Can(manage.Administer) {
		return nil
	}
	href := v.home() + "held/" + which
	return []action{{Text: "Release" + suffix, Href: href + "/release"}, {Text: "Discard" + suffix, Href: href + "/discard", Tone: bad}}
}

func (v *visit) releaseHeld() error {
	return v.settleHeld("Release", "What is released goes out with a good signature, so your handlers will trust it.", released, v.ReleaseHeld)
}

func (v *visit) discardHeld() error {
	return v.settleHeld("Discard", "What is discarded can never be sent, and its event id is free for the real event. This cannot be undone.", forged, v.DiscardHeld)
}

func (v *visit) settleHeld(verb, consequence string, done outcome, settle func(context.Context, string, manage.HeldSelection) (manage.Sweep, error)) error {
	what, selection := " every held message", manage.HeldSelection{All: true}
	if which := v.r.PathValue("held"); which != allHeld {
		what, selection = " this message", manage.HeldSelection{Messages: []string{which}}
	}
	page := v.home() + "held"
	return v.confirm(verb+what+"?", consequence, verb+what, page, func() error {
		sweep, err := settle(v.ctx, v.app.Source.Name, selection)
		if len(sweep.PassedOver) > 0 {
			return mistake("", "nothing was done: "+sweep.PassedOver[0].Reason)
		}
		if !sweep.Done {
			done = unfinished
		}
		return v.finish(page, done, err)
	})
}
