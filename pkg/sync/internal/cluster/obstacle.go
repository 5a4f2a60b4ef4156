package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Obstacle is a reason why an Assignment cannot be carried out now, which its owner is to hear.
type Obstacle struct {
	Message string
	// Refusal is false for an obstacle that will pass by itself.
	Refusal bool
	// Discarded lists the fields that the cluster accepted and did not store.
	Discarded []string
}

func (o *Obstacle) Error() string { return o.Message }

// Waitf returns an obstacle that will pass by itself.
func Waitf(format string, args ...any) *Obstacle {
	return &Obstacle{Message: fmt.Sprintf(format, args...)}
}

// Refusef returns an obstacle that will not.
func Refusef(format string, args ...any) *Obstacle {
	return &Obstacle{Message: fmt.Sprintf(format, args...), Refusal: true}
}

// ObstacleOf returns the obstacle that an error stands for, or nil if the request is simply to be tried again.
// An error from kcp must not be wrapped in it, since that would pass for the cluster's verdict.
func ObstacleOf(err error) *Obstacle {
	if obstacle, ok := errors.AsType[*Obstacle](err); ok {
		return &Obstacle{Message: err.Error(), Refusal: obstacle.Refusal, Discarded: obstacle.Discarded}
	}
	if Refused(err) {
		return Refusef("%s", err)
	}
	return nil
}

// Refused reports whether the cluster judged a request and said no, so that retrying is pointless.
func Refused(err error) bool {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// LacksRight tells an authorizer's refusal of the syncer from admission's of the object. Only the words differ.
func LacksRight(err error) bool {
	return apierrors.IsForbidden(err) && deniedVerb.MatchString(err.Error())
}

var deniedVerb = regexp.MustCompile(`is forbidden: User ".*" cannot \w+ resource`)

// Discards is the refusal of an object of which the cluster dropped fields, as it does without a word when their
// feature gate is off.
func Discards(fields []string) *Obstacle {
	obstacle := Refusef("the cluster does not store %s; its feature gate is probably off", strings.Join(fields, ", "))
	obstacle.Discarded = fields
	return obstacle
}

// NameTaken is the obstacle of another object that has the name. By is nil if that was there only a moment ago.
func (o Owner) NameTaken(kind string, by *unstructured.Unstructured) *Obstacle {
	if by == nil || o.Owns(by) {
		return Waitf("an earlier %s of the same name is still being removed from the cluster", kind)
	}
	return Refusef("%s %s/%s exists and was not created by this syncer; remove it from the cluster or use another name", kind, by.GetNamespace(), by.GetName())
}

// RecheckAfter says how soon to look again at something that no watch reports. The longer it has lasted, the
// less often, so that what is stuck costs the cluster little.
func RecheckAfter(lasted time.Duration) time.Duration {
	return min(max(lasted/2, time.Second), 30*time.Second)
}
