package store

import (
	"context"
	"strings"

	"github.com/belay/belay/internal/model"
)

// ListApplications returns a page of the applications that are customers'.
func (s session) ListApplications(ctx context.Context, f model.ApplicationFilter, p model.Page) (model.List[*model.Application], error) {
	skipped := map[model.ID]bool{}
	return listing[*model.Application, model.ID]{
		query: `SELECT a.*, coalesce((SELECT min(disabled) FROM belay.endpoints WHERE app_id = a.id AND deleted = 0), -1)
			FROM (` + selectApplications + `source IS NULL AND {id}) a WHERE {a.id}`,
		keys: idRange(model.ApplicationPrefix, p),
		scan: func(row scanner) (*model.Application, error) {
			const noEndpoints, allDisabled = -1, 1
			var endpoints int
			a, err := s.scanApplication(wider{row, []any{&endpoints}})
			if err == nil {
				skipped[a.ID] = f.SkipEmpty && endpoints == noEndpoints || f.SkipDisabled && endpoints == allDisabled
			}
			return a, err
		},
		iterator: (*model.Application).PublicID,
		keep:     func(a *model.Application) bool { return !skipped[a.ID] && !a.OperatorsOwn() },
	}.page(ctx, s, p)
}

// ListSources returns a page of the sources' applications.
func (s session) ListSources(ctx context.Context, p model.Page) (model.List[*model.Application], error) {
	return listing[*model.Application, model.ID]{
		query: selectApplications + `source IS NOT NULL AND {id}`,
		keys:  idRange(model.ApplicationPrefix, p), scan: s.scanApplication, iterator: (*model.Application).PublicID,
	}.page(ctx, s, p)
}

// pageOfEndpoints takes the application as $4.
var pageOfEndpoints = strings.Replace(selectEndpoints, "$1", "$4", 1) + ` AND {id}`

// ListEndpoints returns a page of an application's endpoints.
func (s session) ListEndpoints(ctx context.Context, app model.ID, p model.Page) (model.List[*model.Endpoint], error) {
	return listing[*model.Endpoint, model.ID]{
		query: pageOfEndpoints, args: []any{app},
		keys: idRange(model.EndpointPrefix, p), scan: s.scanEndpoint, iterator: (*model.Endpoint).PublicID,
	}.page(ctx, s, p)
}

// CountEndpoints returns how many endpoints an application has.
func (s session) CountEndpoints(ctx context.Context, app model.ID) (int, error) {
	return scanValue[int](s.row(ctx, `SELECT count(*) FROM belay.endpoints WHERE app_id = $1 AND deleted = 0`, app))
}
