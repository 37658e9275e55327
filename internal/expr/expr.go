// Package expr evaluates the CEL expressions that filter and order messages.
// It knows nothing of endpoints or storage.
package expr

import (
	"fmt"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// CheckFilter reports, in one line, why text cannot serve as a filter.
func CheckFilter(text string) error {
	p, err := programs.get(text)
	if err != nil {
		return err
	}
	if k := p.result.Kind(); k != types.BoolKind && k != types.DynKind {
		return fmt.Errorf("column 1: a filter must give true or false, not %s; compare the value, as with ==", p.result)
	}
	return nil
}

// CheckKey reports, in one line, why text cannot serve as an ordering or dedupe key.
func CheckKey(text string) error {
	p, err := programs.get(text)
	if err != nil {
		return err
	}
	if !mayBeKey(p.result, false) {
		return fmt.Errorf("column 1: %w", notAKey(p.result.String()))
	}
	return nil
}

// Filter reports whether the message passes. Its errors are valid UTF-8 of at
// most 300 bytes, without NUL, and quote nothing from the message.
func Filter(text string, in *Input) (bool, error) {
	return evaluate(text, in, func(v ref.Val) (bool, error) {
		pass, ok := v.(types.Bool)
		if !ok {
			return false, failf("the filter gave %s, not true or false; compare the value, as with ==", typeName(v))
		}
		return bool(pass), nil
	})
}

// Key returns the message's key, or "" if it has none. A key is
// valid UTF-8 of at most 256 bytes, without NUL. Errors are as for Filter.
func Key(text string, in *Input) (string, error) {
	return evaluate(text, in, func(v ref.Val) (string, error) { return keyOf(v, &in.meter) })
}

// evaluate runs the expression and converts its result, both under one budget.
func evaluate[T bool | string](text string, in *Input, convert func(ref.Val) (T, error)) (result T, err error) {
	p, err := programs.get(text)
	if err != nil {
		return result, err
	}
	defer func() {
		if r := recover(); r == overBudget {
			err = errCost
		} else if r != nil {
			panic(r)
		}
	}()
	in.meter.reset()
	v, _, err := p.plan.Eval((*variables)(in))
	if err != nil {
		return result, p.explain(err)
	}
	return convert(v)
}
