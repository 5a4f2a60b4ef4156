package admission

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/protocol"
)

// suspendsInVain finds an update by which a user means to stop a queued job, whose field the queue will set back.
func (s submission) suspendsInVain(request admission.Request) bool {
	var options metav1.UpdateOptions
	isHubs := json.Unmarshal(request.Options.Raw, &options) == nil && options.FieldManager == protocol.HubFieldManager
	if isHubs || s.old.GetAnnotations()[workload.QueuedAnnotation] == "" || !s.kind.Suspended(s.job) {
		return false
	}
	// A job that waits is suspended already, so the attempt shows only as an update that changes nothing.
	return !s.wasSuspended || s.changesNothing()
}

func (s submission) changesNothing() bool {
	sameMarks := maps.Equal(s.job.GetLabels(), s.old.GetLabels()) && maps.Equal(s.job.GetAnnotations(), s.old.GetAnnotations())
	sameTies := slices.Equal(s.job.GetFinalizers(), s.old.GetFinalizers()) && reflect.DeepEqual(s.job.GetOwnerReferences(), s.old.GetOwnerReferences())
	return sameMarks && sameTies && reflect.DeepEqual(s.job.Object["spec"], s.old.Object["spec"])
}

func (s submission) suspensionWarning() string {
	name := "NAME"
	if s.job.GetName() != "" {
		name = s.job.GetName()
	}
	return fmt.Sprintf("%s: does not hold a job that is queued, since its queue sets this field; use `kubectl kcp workload pause %s/%s`, and later `resume`",
		s.kind.SuspendField(), strings.ToLower(s.kind.Name()), name)
}
