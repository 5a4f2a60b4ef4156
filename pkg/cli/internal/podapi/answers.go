package podapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/jobferry/jobferry/internal/relay"
)

// Every answer is JSON, which all clients take, whatever they prefer.

func writeJSON[Body any](w http.ResponseWriter, code int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	// A client that has left needs no answer.
	_ = json.NewEncoder(w).Encode(body)
}

func writeError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	writeJSON(w, int(status.Code), status)
}

// statusOf keeps an error's whole text, and the code and the reason of whoever first refused.
func statusOf(err error) *metav1.Status {
	code := cmp.Or(relay.StatusOf(err), http.StatusServiceUnavailable)
	status := apierrors.NewGenericServerResponse(code, "", podResource, "", "", 0, false).ErrStatus
	status.Details = nil
	if known, isKnown := errors.AsType[*apierrors.StatusError](err); isKnown {
		status = known.ErrStatus
	}
	status.TypeMeta, status.Message = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, err.Error()
	return &status
}

// warn adds what kubectl prints as warnings.
func warn(w http.ResponseWriter, warnings []string) {
	for _, text := range warnings {
		// A text that cannot be a header is left out.
		if header, err := utilnet.NewWarningHeader(299, "", strings.Join(strings.Fields(text), " ")); err == nil {
			w.Header().Add("Warning", header)
		}
	}
}
