package manage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/schemes"
)

// A SecretRef names one of a source's secrets by its id.
type SecretRef struct{ Source, Secret string }

// SecretExpiry says when a secret stops verifying.
type SecretExpiry struct {
	ExpiresAt *time.Time `json:"expiresAt" doc:"Null is never"`
}

// SourceSecrets lists a source's secrets, without their values.
func (c *Caller) SourceSecrets(ctx context.Context, name string) ([]model.SecretUse, error) {
	app, err := c.source(ctx, Survey, name)
	if err != nil {
		return nil, err
	}
	return c.db.SecretUses(ctx, app)
}

// sourceSecret also finds a secret that has been removed, if it is remembered or ever verified an event.
func (c *Caller) sourceSecret(ctx context.Context, action Action, ref SecretRef) (*model.Application, model.SecretUse, error) {
	app, err := c.source(ctx, action, ref.Source)
	if err != nil {
		return nil, model.SecretUse{}, err
	}
	uses, err := c.db.SecretUses(ctx, app)
	if err != nil {
		return nil, model.SecretUse{}, err
	}
	i := slices.IndexFunc(uses, func(u model.SecretUse) bool { return model.SecretPrefix.Format(u.ID) == ref.Secret })
	if i < 0 {
		// What was given may be the secret itself, so it is not repeated.
		return nil, model.SecretUse{}, refuse(NotFound, "the source has no secret with this id; list its secrets, whose ids begin with %s", model.SecretPrefix)
	}
	return app, uses[i], nil
}

// RotateSourceSecret brings in the provider's new secret.
func (c *Caller) RotateSourceSecret(ctx context.Context, name string, in Rotation) error {
	_, err := c.editSource(ctx, name, func(app *model.Application) error {
		secrets := slices.DeleteFunc(slices.Clone(app.Source.Secrets), func(s model.Secret) bool { return s.Revoked() || s.Removed() })
		if err := cmp.Or(checkRequired("key", in.Key, maxSecret), in.apply(&secrets)); err != nil {
			return err
		}
		return setSourceSecrets("key", app.Source, secrets)
	})
	return err
}

func setSourceSecrets(field string, source *model.Source, secrets model.Secrets) error {
	values := make([]string, len(secrets))
	for i, secret := range secrets {
		if values[i] = secret.Value; source.Secrets.HasRevoked(secret.Value) {
			return invalid(field, "holds a secret that has been revoked; get a new one from the provider")
		}
	}
	if _, err := schemes.New(source.Scheme, values...); err != nil {
		return blame(field, err)
	}
	source.Secrets = secrets.Replacing(source.Secrets)
	return nil
}

// ExpireSourceSecret sets when a secret stops verifying.
func (c *Caller) ExpireSourceSecret(ctx context.Context, ref SecretRef, in SecretExpiry) (model.SecretUse, error) {
	return c.editSourceSecret(ctx, "secret.expire", "", ref, func(app *model.Application, secret *model.Secret) error {
		if secret.ExpiresAt = (time.Time{}); in.ExpiresAt != nil {
			secret.ExpiresAt = model.Earliest(model.Latest(*in.ExpiresAt, time.Unix(0, 0)), model.Never).UTC()
		}
		if secret.Revoked() {
			return refuse(Conflict, "the secret has been revoked, which nothing undoes")
		}
		if secret.Removed() {
			return refuse(Conflict, "the source no longer has this secret, so it verifies nothing; revoke it to keep it from coming back")
		}
		return editable(app.Source.Origin, app.UID)
	})
}

func (c *Caller) editSourceSecret(ctx context.Context, action, detail string, ref SecretRef, edit func(*model.Application, *model.Secret) error) (model.SecretUse, error) {
	return changed(ctx, c, func(c *Caller) (model.SecretUse, error) {
		app, use, err := c.sourceSecret(ctx, Administer, ref)
		if err != nil {
			return use, err
		}
		at := slices.IndexFunc(app.Source.Secrets, func(s model.Secret) bool { return s.ID == use.ID })
		if at < 0 {
			return use, refuse(Conflict, "the source dropped this secret too long ago to know it again; what it admitted can still be listed and held")
		}
		secret := &app.Source.Secrets[at]
		if err := edit(app, secret); err != nil {
			return use, err
		}
		lastUsed := use.LastUsed
		use = secret.Use()
		use.LastUsed = lastUsed
		if err := c.tx.PutApplication(ctx, app); err != nil {
			return use, err
		}
		return use, c.did(ctx, action, app.ID, ref.Secret, detail)
	})
}
