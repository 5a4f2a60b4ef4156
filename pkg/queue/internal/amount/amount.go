// Package amount turns resource quantities into integers that cannot overflow.
package amount

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// Max is the largest amount that can be granted: 1Ei.
	Max int64 = 1 << 60
	// TooMuch stands for every amount above Max.
	TooMuch = Max + 1
)

// Of returns q in thousandths for CPU and in units otherwise, rounded up, from 0 to TooMuch.
func Of(name corev1.ResourceName, q resource.Quantity) int64 {
	if q.Sign() <= 0 {
		return 0
	}
	scale, perUnit := resource.Scale(0), 1.0
	if name == corev1.ResourceCPU {
		scale, perUnit = resource.Milli, 1000
	}
	// An exact comparison would write out every digit of 1e999999999.
	if q.AsApproximateFloat64()*perUnit > 2*float64(Max) {
		return TooMuch
	}
	return min(q.ScaledValue(scale), TooMuch)
}

// Quantity is the inverse of Of.
func Quantity(name corev1.ResourceName, n int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(n, resource.DecimalSI)
	case n%1024 == 0 && n%1_000_000 != 0 && n >= 1<<20:
		return *resource.NewQuantity(n, resource.BinarySI)
	default:
		return *resource.NewQuantity(n, resource.DecimalSI)
	}
}

// Sum returns a+b, or TooMuch. Both must be from 0 to TooMuch.
func Sum(a, b int64) int64 {
	return min(a+b, TooMuch)
}

// Times returns n*count, or TooMuch.
func Times(n int64, count int32) int64 {
	if count <= 0 {
		return 0
	}
	if n > Max/int64(count) {
		return TooMuch
	}
	return n * int64(count)
}
