package belay

import (
	"context"

	"github.com/belay/belay/internal/intake"
)

func (g *Gateway) registerAPI(_ context.Context, _ *intake.Intake) error { return nil }
