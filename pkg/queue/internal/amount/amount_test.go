package amount

import (
	"math"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestOf(t *testing.T) {
	for _, tc := range []struct {
		name     corev1.ResourceName
		quantity string
		want     int64
		// shown is how Quantity writes it, if that is checked.
		shown string
	}{
		{"cpu", "1.5", 1500, "1500m"},
		{"cpu", "1n", 1, "1m"},
		{"cpu", "9223372036854775807", TooMuch, ""},
		{"cpu", "10P", TooMuch, ""},
		{"memory", "1536Mi", 1536 << 20, "1536Mi"},
		{"memory", "2G", 2e9, "2G"},
		{"memory", "100m", 1, "1"},
		{"memory", "1Ei", Max, "1Ei"},
		{"memory", "1152921504606846978", TooMuch, ""},
		{"memory", "1e999999999", TooMuch, ""},
		{"memory", "0e999999999", 0, "0"},
		{"memory", "-1", 0, ""},
		{"nvidia.com/gpu", "1024", 1024, "1024"},
	} {
		got := Of(tc.name, resource.MustParse(tc.quantity))
		if shown := Quantity(tc.name, got); got != tc.want || (tc.shown != "" && shown.String() != tc.shown) {
			t.Errorf("%s %s is %d, shown as %s; want %d, shown as %q", tc.quantity, tc.name, got, &shown, tc.want, tc.shown)
		}
	}
}

func TestArithmeticSaturates(t *testing.T) {
	for i, tc := range []struct{ got, want int64 }{
		{Times(3, 4), 12},
		{Times(3, -4), 0},
		{Times(Max/2, 2), Max},
		{Times(1<<40, math.MaxInt32), TooMuch},
		{Sum(Max-1, 1), Max},
		{Sum(TooMuch, TooMuch), TooMuch},
	} {
		if tc.got != tc.want {
			t.Errorf("case %d: got %d, want %d", i, tc.got, tc.want)
		}
	}
}
