package web

import (
	"time"

	"github.com/belay/belay/internal/manage"
)

type overviewView struct {
	manage.Overview
	Guide     []guideStep // until a first message has been delivered
	Attention []concernRow
	More      int
	Traffic   traffic
	Root      string
}

type concernRow struct {
	Badge         badge
	App, Endpoint link
	Text          string
	Since         time.Time
}

var overviewPage = parse[overviewView]("overview")

func (v *visit) overview() (err error) {
	view := overviewView{Root: v.root}
	if view.Overview, err = v.Overview(v.ctx); err != nil {
		return err
	}
	view.More = view.Troubled - len(view.Concerns)
	for _, c := range view.Concerns {
		row := concernRow{healthBadge(c.Health), v.appLink(c.App), v.endpointLink(c.Endpoint), "Since", c.FailingSince}
		if c.FailingSince.IsZero() {
			row.Text, row.Since = "Deliveries have waited since", c.OldestDue
		}
		if row.Badge.Tone == good {
			row.Badge = badge{"Behind", warning}
		}
		view.Attention = append(view.Attention, row)
	}
	if view.Traffic, err = v.traffic("", periods); err != nil {
		return err
	}
	if view.Guide, err = v.guide(); err != nil {
		return err
	}
	return overviewPage.render(v, heading{Title: "Overview"}, view)
}
