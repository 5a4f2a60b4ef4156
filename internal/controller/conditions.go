package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Conditions builds a status's conditions afresh, keeping the transition times of those that are shown.
type Conditions struct {
	Shown      []metav1.Condition
	Generation int64
	Now        time.Time

	Wanted []metav1.Condition
}

// Set adds a condition to Wanted, or replaces it there.
func (c *Conditions) Set(conditionType string, isTrue bool, reason, message string) {
	condition := metav1.Condition{
		Type:               conditionType,
		Status:             metav1.ConditionFalse,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: c.Generation,
		LastTransitionTime: metav1.NewTime(c.Now),
	}
	if isTrue {
		condition.Status = metav1.ConditionTrue
	}
	if shown := meta.FindStatusCondition(c.Shown, conditionType); shown != nil && shown.Status == condition.Status {
		condition.LastTransitionTime = shown.LastTransitionTime
	}
	meta.SetStatusCondition(&c.Wanted, condition)
}
