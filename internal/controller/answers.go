package controller

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsMissing reports whether an API server said that the object with this name does not exist. No other
// 404 proves anything: a proxy without a route, and a server that does not serve the API, answer so too.
func IsMissing(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	// client-go fills in the requested name for an answer that is not a Status, and marks it with this cause.
	if apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// IgnoreMissing returns nil if IsMissing, and otherwise the error.
func IgnoreMissing(err error, name string) error {
	if IsMissing(err, name) {
		return nil
	}
	return err
}

// IsRejection reports whether a server answered that a write did not happen. After any other error it may have.
func IsRejection(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	isClientError := code >= http.StatusBadRequest && code < http.StatusInternalServerError
	return isClientError && code != http.StatusRequestTimeout
}

// LostRace reports whether a write failed because another writer came first.
func LostRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
}
