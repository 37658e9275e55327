// Package signature verifies and signs webhooks as their providers do.
package signature

import "github.com/belay/belay/internal/schemes"

// The gateway's own types.
type (
	Keyring           = schemes.Keyring
	MiddlewareOptions = schemes.MiddlewareOptions
	Request           = schemes.Request
)

// The gateway's own functions.
var (
	FromContext = schemes.FromContext
	Lookup      = schemes.Lookup
	Middleware  = schemes.Middleware
	New         = schemes.New
	NewSecret   = schemes.NewSecret
)
