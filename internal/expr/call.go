package expr

import (
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// meterVariable is how a step of the shared plan finds its evaluation's meter.
const meterVariable = "@meter"

func meterOf(frame *interpreter.ExecutionFrame) *meter {
	m, _ := frame.ResolveName(meterVariable)
	return m.(*meter)
}

// meterNode puts the plan's loops and calls under the meter.
func (c *compiler) meterNode(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if cost, ok := c.loops[node.ID()]; ok {
		return &turn{node, cost}, nil
	}
	planned, ok := node.(interpreter.InterpretableCall)
	if !ok {
		return node, nil
	}
	name := planned.Function()
	binding := c.bindings[planned.OverloadID()]
	if binding == nil {
		binding = c.bindings[name]
	}
	// What is left out evaluates its arguments lazily, and takes constant time.
	if name != operators.Equals && name != operators.NotEquals && (binding == nil || binding.NonStrict) {
		return node, nil
	}
	return &call{id: node.ID(), name: name, args: planned.Args(), binding: binding, pattern: c.patterns[node.ID()]}, nil
}

// A turn is a loop's condition, which pays for one pass through the loop.
type turn struct {
	interpreter.InterpretableV2
	cost int
}

func (t *turn) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, t.Exec)
}

func (t *turn) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meterOf(frame).spend(1, t.cost)
	return t.InterpretableV2.Exec(frame)
}

// A call is a function or operator that pays before it runs, compares numbers
// exactly, and fails without quoting its arguments.
type call struct {
	id      int64
	name    string
	args    []interpreter.InterpretableV2
	binding *functions.Overload
	pattern pattern
}

func (c *call) ID() int64 { return c.id }

func (c *call) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, c.Exec)
}

func (c *call) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		if args[i] = arg.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
	}
	m := meterOf(frame)
	result := c.apply(m, args)
	if cause, failed := result.(*types.Err); failed {
		m.spend(4, memberCost)
		return types.WrapErr(callFailure(c.name, args, cause))
	}
	return result
}

func (c *call) apply(m *meter, args []ref.Val) ref.Val {
	switch c.name {
	case operators.Equals:
		return types.Bool(equal(m, args[0], args[1]))
	case operators.NotEquals:
		return types.Bool(!equal(m, args[0], args[1]))
	case operators.In:
		return contains(m, args[1], args[0])
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		if sign, ok := compareMixed(m, args[0], args[1]); ok {
			// The library then draws the right conclusion from the sign.
			return c.invoke([]ref.Val{types.Int(sign), types.IntZero})
		}
	case overloads.Matches:
		text, ok := args[0].(types.String)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		m.spend(len(text)+1, buildCost*c.pattern.size)
		return types.Bool(c.pattern.MatchString(string(text)))
	}
	m.prepay(c.name, args)
	return c.invoke(args)
}

func (c *call) invoke(args []ref.Val) ref.Val {
	switch b := c.binding; {
	case b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
		return types.NoSuchOverloadErr()
	case len(args) == 1 && b.Unary != nil:
		return b.Unary(args[0])
	case len(args) == 2 && b.Binary != nil:
		return b.Binary(args[0], args[1])
	default:
		return b.Function(args...)
	}
}
