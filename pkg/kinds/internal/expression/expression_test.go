package expression

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func evaluate[T any](source string, self any) string {
	program, err := Compile[T](Status, source)
	if err != nil {
		return "refused: " + err.Error()
	}
	value, err := program.Eval(Variables{"self": self})
	switch {
	case IsMissingField(err):
		return "missing"
	case err != nil:
		return "failed: " + err.Error()
	default:
		return fmt.Sprintf("%#v", value)
	}
}

func TestExpressions(t *testing.T) {
	status := map[string]any{
		"count": int64(2), "many": slices.Repeat([]any{int64(1)}, 1000),
		"conditions": []any{map[string]any{"type": "Done", "status": "True"}, map[string]any{"type": "Failed", "status": "False"}},
	}
	for _, c := range []struct{ got, want string }{
		{evaluate[int64]("self.count * 2", status), "4"},
		{evaluate[int64]("self.?other.orValue(1)", status), "1"},
		{evaluate[bool]("self.hasCondition('Done')", status), "true"},
		{evaluate[bool]("self.hasCondition('Failed') || self.count.hasCondition('Done')", status), "false"},
		{evaluate[any]("{'a': [1, 1.5, null]}", status), `map[string]interface {}{"a":[]interface {}{1, 1.5, interface {}(nil)}}`},
		{evaluate[bool]("self.other == 1", status), "missing"},

		{evaluate[bool]("self.count =", status), "refused: line 1, column 12"},
		{evaluate[bool]("key == 1", status), "refused: line 1, column 1: undeclared reference to 'key'"},
		{evaluate[int64]("'two'", status), "refused: it gives string, and must give int"},
		{evaluate[bool](strings.Repeat(" ", MaxLength)+"true", status), "refused: it has 4100 bytes, and the limit is 4096"},

		{evaluate[bool]("self.count", status), "failed: it gives int, and must give bool"},
		{evaluate[int64]("self", nil), "failed: it gives null"},
		{evaluate[int64]("9223372036854775807 + self.count", status), "failed: integer overflow"},
		{evaluate[any]("{1: 2}", status), "failed: it gives a map with the key 1"},
		{evaluate[any]("1.0 / 0.0", status), "failed: it gives a value of type double"},
		{evaluate[bool]("self.many.all(a, self.many.all(b, a == b))", status), "failed: operation cancelled: actual cost limit exceeded"},
	} {
		if !strings.HasPrefix(c.got, c.want) {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}
