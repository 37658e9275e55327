package belay

import "github.com/belay/belay/internal/manage"

func (g *Gateway) registerWeb(*manage.Manager) error { return nil }
