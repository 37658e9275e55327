package expr

import (
	"iter"
	"math"
	"math/big"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// equal is CEL's equality, but metered and exact between integers and doubles.
func equal(m *meter, a, b ref.Val) bool {
	m.spend(1, stepCost+min(length(a), length(b)))
	switch a := a.(type) {
	case traits.Lister:
		b, ok := b.(traits.Lister)
		if !ok || a.Size() != b.Size() {
			return false
		}
		for i := range types.Int(items(a)) {
			if !equal(m, a.Get(i), b.Get(i)) {
				return false
			}
		}
		return true
	case traits.Mapper:
		b, ok := b.(traits.Mapper)
		if !ok || a.Size() != b.Size() {
			return false
		}
		for key := range each(a) {
			m.spend(1, stepCost+length(key))
			if other, found := b.Find(key); !found || !equal(m, a.Get(key), other) {
				return false
			}
		}
		return true
	case *types.Optional:
		if b, ok := b.(*types.Optional); ok && a.HasValue() && b.HasValue() {
			return equal(m, a.GetValue(), b.GetValue())
		}
	}
	if sign, ok := compareMixed(m, a, b); ok {
		return sign == 0
	}
	return types.Equal(a, b) == types.True
}

// contains is the operator `in`.
func contains(m *meter, container, v ref.Val) ref.Val {
	switch container := container.(type) {
	case traits.Mapper:
		m.spend(length(v), 1)
		return container.Contains(v)
	case traits.Lister:
		for item := range each(container) {
			if equal(m, v, item) {
				return types.True
			}
		}
		return types.False
	}
	return types.NoSuchOverloadErr()
}

// maxDoubleDigits is the length of the lowest double, written as an integer.
const maxDoubleDigits = 310

// compareMixed orders an integer and a double where CEL would round the integer.
func compareMixed(m *meter, a, b ref.Val) (sign int, ok bool) {
	if _, swap := a.(types.Double); swap {
		if _, both := b.(types.Double); both {
			return 0, false
		}
		sign, ok = compareMixed(m, b, a)
		return -sign, ok
	}
	d, ok := b.(types.Double)
	if !ok || math.IsNaN(float64(d)) || math.Abs(float64(d)) < 1<<53 {
		return 0, false
	}
	var exact big.Float
	switch a := a.(type) {
	case types.Int:
		exact.SetInt64(int64(a))
	case types.Uint:
		exact.SetUint64(uint64(a))
	case hugeNumber:
		if len(a) > maxDoubleDigits {
			return 0, false
		}
		n, whole := new(big.Int).SetString(string(a), 10)
		if !whole {
			return 0, false
		}
		m.spend(len(a), stepCost)
		exact.SetInt(n)
	default:
		return 0, false
	}
	m.spend(1, stepCost)
	return exact.Cmp(big.NewFloat(float64(d))), true
}

// each yields a list's items or a map's keys.
func each(v traits.Iterable) iter.Seq[ref.Val] {
	return func(yield func(ref.Val) bool) {
		for it := v.Iterator(); it.HasNext() == types.True; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}
