// Package expression compiles and runs the CEL of a JobKind.
package expression

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/jobferry/jobferry/internal/tree"
)

const (
	// MaxLength is the longest expression, in bytes.
	MaxLength = 4096
	// CostLimit ends one evaluation. A field that is read, or a function that is called, costs about 1.
	CostLimit = 100_000
)

// Variables holds the values of a Scope's.
type Variables map[string]any

// Scope is the variables that an expression may use.
type Scope func() *cel.Env

// The scopes.
var (
	Field  = newScope("object", "self", "key")
	Status = newScope("object", "self")
	Pods   = newScope("object", "self", "succeededPods", "failedPods")
)

func newScope(variables ...string) Scope {
	return sync.OnceValue(func() *cel.Env {
		// The versions are fixed, so that a hub and a syncer of different releases read a description alike.
		options := []cel.EnvOption{
			cel.OptionalTypes(cel.OptionalTypesVersion(2)),
			ext.Strings(ext.StringsVersion(4)),
			ext.Math(ext.MathVersion(2)),
			ext.Bindings(ext.BindingsVersion(0)),
			ext.TwoVarComprehensions(ext.TwoVarComprehensionsVersion(0)),
			cel.Function("hasCondition",
				cel.MemberOverload("has_condition", []*cel.Type{cel.DynType, cel.StringType}, cel.BoolType, cel.BinaryBinding(hasCondition))),
		}
		for _, name := range variables {
			options = append(options, cel.Variable(name, cel.DynType))
		}
		env, err := cel.NewEnv(options...)
		utilruntime.Must(err)
		return env
	})
}

func hasCondition(status, conditionType ref.Val) ref.Val {
	fields, _ := status.Value().(map[string]any)
	return types.Bool(slices.ContainsFunc(tree.Objects(fields, "conditions"), func(condition map[string]any) bool {
		return condition["type"] == conditionType.Value() && condition["status"] == "True"
	}))
}

// Program is a compiled expression that gives a T: a bool, an int64, a string, a list, or any.
type Program[T any] struct {
	// eval hides CEL's program, which is vast to whatever prints or compares the values that hold a kind.
	eval func(variables any) (ref.Val, *cel.EvalDetails, error)
}

// Compile refuses an expression that is known to give another type.
func Compile[T any](scope Scope, source string) (*Program[T], error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), MaxLength)
	}
	ast, issues := scope().Compile(source)
	if issues.Err() != nil {
		var problems []string
		for _, problem := range issues.Errors() {
			problems = append(problems, fmt.Sprintf("line %d, column %d: %s", problem.Location.Line(), problem.Location.Column()+1, problem.Message))
		}
		return nil, errors.New(strings.Join(problems, "; "))
	}
	if got, want := ast.OutputType(), typeOf[T](); got.Kind() != types.DynKind && !want.IsAssignableType(got) {
		return nil, fmt.Errorf("it gives %s, and must give %s", got, want)
	}
	program, err := scope().Program(ast, cel.CostLimit(CostLimit))
	if err != nil {
		return nil, err
	}
	return &Program[T]{program.Eval}, nil
}

func typeOf[T any]() *cel.Type {
	switch any(*new(T)).(type) {
	case bool:
		return cel.BoolType
	case int64:
		return cel.IntType
	case string:
		return cel.StringType
	case []any:
		return cel.ListType(cel.DynType)
	default:
		return cel.DynType
	}
}

// Eval returns a value that shares nothing with the variables.
func (p *Program[T]) Eval(variables Variables) (result T, err error) {
	value, _, err := p.eval(map[string]any(variables))
	if err != nil {
		return result, err
	}
	converted, err := toJSON(value)
	if err != nil {
		return result, err
	}
	result, isT := converted.(T)
	if !isT && converted != nil {
		return result, fmt.Errorf("it gives %s, and must give %s", value.Type().TypeName(), typeOf[T]())
	}
	if !isT {
		return result, errors.New("it gives null")
	}
	return result, nil
}

// IsMissingField reports whether an evaluation failed because it read a field that is not there.
func IsMissingField(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "no such key")
}

// toJSON keeps whole numbers as integers, which CEL's own conversion turns into floats.
func toJSON(value ref.Val) (any, error) {
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.String:
		return value.Value(), nil
	case types.Double:
		if number := float64(value); !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number, nil
		}
	case traits.Mapper:
		return objectToJSON(value)
	case traits.Lister:
		list := []any{}
		for items := value.Iterator(); items.HasNext() == types.True; {
			item, err := toJSON(items.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	}
	return nil, fmt.Errorf("it gives a value of type %s, which JSON cannot hold", value.Type().TypeName())
}

func objectToJSON(value traits.Mapper) (any, error) {
	object := map[string]any{}
	for keys := value.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, isText := key.(types.String)
		if !isText {
			return nil, fmt.Errorf("it gives a map with the key %v, which is no string", key)
		}
		var err error
		if object[string(name)], err = toJSON(value.Get(key)); err != nil {
			return nil, err
		}
	}
	return object, nil
}
