package belay

import (
	"context"

	"github.com/belay/belay/internal/intake"
)

func (g *Gateway) addNotices(context.Context, *intake.Intake) error { return nil }
