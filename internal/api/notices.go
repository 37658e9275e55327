package api

import (
	"github.com/belay/belay/internal/manage"
	"github.com/belay/belay/internal/model"
)

// noticeRoutes serves the endpoints of the built-in application under Svix's paths.
func (h *Handler) noticeRoutes() {
	const noun, app, all = "operational-webhook.endpoint", model.OperationalUID, "/operational-webhook/endpoint"
	const one = all + "/{endpoint_id}"
	ref := func(c *call) manage.EndpointRef { return manage.EndpointRef{App: app, Endpoint: c.path("endpoint_id")} }

	route(h, operation{noun + ".list", "GET " + all, 200, manage.Administer, "List the endpoints for operational webhooks"},
		func(c *call, q *Paging, _ *none) (page[EndpointOut], error) {
			list, err := c.ListEndpoints(c.ctx, app, q.descending())
			return showPage(viewEndpoint, list, err)
		})
	route(h, operation{noun + ".create", "POST " + all, 201, manage.Administer, "Create an endpoint for operational webhooks"},
		func(c *call, _ *none, in *endpointIn) (EndpointOut, error) {
			if err := in.into(&in.EndpointInput); err != nil {
				return EndpointOut{}, err
			}
			e, err := c.CreateEndpoint(c.ctx, app, in.NewEndpoint)
			return show(viewEndpoint, e, err)
		})
	route(h, operation{noun + ".get", "GET " + one, 200, manage.Administer, "Get the endpoint"},
		func(c *call, _, _ *none) (EndpointOut, error) {
			e, err := c.Endpoint(c.ctx, ref(c))
			return show(viewEndpoint, e, err)
		})
	route(h, operation{noun + ".upsert", "PUT " + one, 200, manage.Administer, "Replace the endpoint's settings, or create it"},
		func(c *call, _ *none, in *endpointChange) (EndpointOut, error) {
			if err := in.into(&in.EndpointInput); err != nil {
				return EndpointOut{}, err
			}
			e, created, err := c.PutEndpoint(c.ctx, ref(c), in.EndpointInput)
			c.made(created)
			return show(viewEndpoint, e, err)
		})
	route(h, operation{noun + ".delete", "DELETE " + one, 204, manage.Administer, "Delete the endpoint, and cancel what it is owed"},
		func(c *call, _, _ *none) (none, error) { return none{}, c.DeleteEndpoint(c.ctx, ref(c)) })

	route(h, operation{noun + ".get-secret", "GET " + one + "/secret", 200, manage.Administer, "Get the key that verifies deliveries"},
		func(c *call, _, _ *none) (secretOut, error) {
			key, err := c.Secret(c.ctx, ref(c))
			return secretOut{key}, err
		})
	route(h, operation{noun + ".rotate-secret", "POST " + one + "/secret/rotate", 204, manage.Administer, "Sign with a new secret"},
		func(c *call, _ *none, in *manage.EndpointRotation) (none, error) {
			return none{}, c.RotateSecret(c.ctx, ref(c), *in)
		})

	route(h, operation{noun + ".get-headers", "GET " + one + "/headers", 200, manage.Administer, "Get the custom headers"},
		func(c *call, _, _ *none) (headersOut, error) {
			shown, withheld, err := c.Headers(c.ctx, ref(c))
			return headersOut{shown, append([]string{}, withheld...)}, err
		})
	route(h, operation{noun + ".set-headers", "PUT " + one + "/headers", 204, manage.Administer, "Replace the custom headers"},
		func(c *call, _ *none, in *headersIn) (none, error) {
			return none{}, c.SetHeaders(c.ctx, ref(c), in.Headers)
		})
}
