package web

import (
	"strconv"
	"time"

	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

// A sourceView is what a source's page has beyond an application's.
type sourceView struct {
	URL, Provider string
	Secrets       []secretRow
	Rotate        action
	Refusals      []model.Refusal
}

// A secretRow describes a secret without any part of it.
type secretRow struct {
	Name       string
	Added, End time.Time
}

func (v *visit) source() (*sourceView, error) {
	source := v.app.Source
	view := &sourceView{URL: source.URL(v.handler.publicURL, ""), Provider: providerTitle(source.Scheme.Name)}
	for i, secret := range source.Secrets {
		if secret.InForce(time.Now()) {
			view.Secrets = append(view.Secrets, secretRow{"Secret " + strconv.Itoa(i+1), secret.ID.Time(), secret.ExpiresAt})
		}
	}
	if source.Origin == model.Managed && len(source.Secrets) > 0 {
		view.Rotate = v.offer(manage.Administer, action{Text: "Rotate secret", Href: v.home() + "rotate"})
	}
	refusals, err := v.ListRefusals(v.ctx, source.Name, model.Page{Limit: 10, Descending: true})
	view.Refusals = refusals.Items
	return view, err
}
