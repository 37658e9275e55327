package web

import "github.com/belay/belay/internal/manage"

type secretView struct {
	Text, Secret string
	Actions      []action
}

var secretPage = parse[secretView]("secret")

// reveal is the only page that shows a secret.
func (v *visit) reveal(h heading, view secretView) error {
	h.Narrow = true
	return secretPage.render(v, h, view)
}

func (v *visit) revealSecret() error {
	secret, err := v.Secret(v.ctx, v.endpointRef())
	if err != nil {
		return err
	}
	return v.reveal(heading{Title: "Signing secret", Crumbs: v.crumbs()}, secretView{
		Text:   "Verify each request’s webhook-signature header with this, using any Standard Webhooks library.",
		Secret: secret, Actions: []action{{Text: "Done", Href: v.here()}},
	})
}

func graceField() field {
	return field{Name: "gracePeriodSeconds", Label: "Keep the old secret in force", Kind: radioField, Required: true, Choices: choose("86400",
		choice{Value: "86400", Text: "For a day"}, choice{Value: "604800", Text: "For a week"},
		choice{Value: "0", Text: "Not at all", Hint: "For a secret that has leaked. Whatever still uses it fails at once."})}
}

func (v *visit) rotateSecret() error {
	return v.ask(form{
		Title: "Rotate the signing secret?", Fields: []field{graceField()}, Submit: "Rotate secret", Danger: true, Cancel: v.here(),
		Intro: "A new secret is made. While the old one is in force, requests are signed with both.",
	}, func(in *input) error {
		rotation := manage.EndpointRotation{Rotation: manage.Rotation{GracePeriodSeconds: in.number("gracePeriodSeconds")}}
		if in.err != nil {
			return in.err
		}
		next := v.here()
		if v.Can(manage.ViewSecrets) {
			next += "secret"
		}
		return v.finish(next, rotated, v.RotateSecret(v.ctx, v.endpointRef(), rotation))
	})
}

func (v *visit) rotateSourceSecret() error {
	return v.ask(form{
		Title: "Rotate the secret", Submit: "Rotate secret", Danger: true, Cancel: v.home(),
		Intro:  "While the old secret is in force, requests signed with either are accepted. If the old one has leaked, revoke it too, which holds what it admitted.",
		Fields: []field{{Name: "key", Label: "The provider’s new secret", Kind: secretField, Required: true}, graceField()},
	}, func(in *input) error {
		rotation := manage.Rotation{Key: in.text("key"), GracePeriodSeconds: in.number("gracePeriodSeconds")}
		if in.err != nil {
			return in.err
		}
		return v.finish(v.home(), rotated, v.RotateSourceSecret(v.ctx, v.app.Source.Name, rotation))
	})
}

func (v *visit) revokeSourceSecret() error {
	return v.ask(form{
		Title: "Revoke this secret?", Submit: "Revoke secret", Danger: true, Cancel: v.home(),
		Intro: "Requests signed with it are refused at once, whatever belay.yaml goes on saying. This cannot be undone.",
		Fields: []field{{Name: "hold", Label: "What it admitted that is not yet delivered", Kind: radioField, Required: true, Choices: choose("true",
			choice{Value: "true", Text: "Hold it", Hint: "Some may be forged. You then release or discard each message."},
			choice{Value: "false", Text: "Let it go out", Hint: "Only if nobody else has had the secret."})}},
	}, func(in *input) error {
		hold, next := in.text("hold") != "false", v.home()
		if hold {
			next += "held"
		}
		_, err := v.RevokeSourceSecret(v.ctx, manage.SecretRef{Source: v.app.Source.Name, Secret: v.r.PathValue("secret")}, manage.Revocation{Hold: given(hold)})
		return v.finish(next, revoked, err)
	})
}
