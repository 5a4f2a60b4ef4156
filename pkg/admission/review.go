package admission

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// lookupBudget bounds the reads behind one answer. The answer then goes by the caches.
const lookupBudget = webhookTimeout / 2

// reviewer answers admission requests. No answer depends on the user, since the hub has no name of
// its own in a workspace.
type reviewer struct {
	tenants *kcp.Tenants
	// described returns the JobKind of a name, or nil.
	described func(name string) *jobkinds.Described
	// cached and live read the compute workspace.
	cached, live               client.Reader
	cachedPaths                func() []workload.WorkspacePath
	manageJobsWithoutQueueName bool
	// These two may be nil.
	submissions Submissions
	notary      Notary

	computeWorkspace atomic.Pointer[string]
}

// submission is a decoded request.
type submission struct {
	kind kinds.Kind
	// old is nil for a new job.
	job, old   *unstructured.Unstructured
	isDisabled bool
	// wasSuspended is as the old job was stored.
	wasSuspended bool
}

// errNotAJob is for an object that the hub does not treat as a job, or for which it has no usable description.
var errNotAJob = errors.New("it is not a job")

func (r *reviewer) decode(request admission.Request) (s submission, err error) {
	if s.job, s.old, err = decodeObjects(request); err != nil {
		return s, err
	}
	resource := schema.GroupVersionResource(request.Resource)
	if kind, isBuiltIn := kinds.For(resource.GroupResource()); isBuiltIn {
		s.kind = kind
		s.wasSuspended = s.old != nil && kind.Suspended(s.old)
		return s, nil
	}
	described := r.described(resource.GroupResource().String())
	if described == nil || described.Compiled == nil || described.Resource() != resource || isSyncedAsIs(s.old) {
		return s, errNotAJob
	}
	s.kind, s.isDisabled = described.Compiled, described.Spec.Disabled
	s.wasSuspended = s.old != nil && s.kind.Suspended(s.old)
	if s.old != nil && s.old.GetAnnotations()[workload.TargetAnnotation] == "" {
		// It has no pods, and so may change as freely as a job that is suspended.
		s.kind.SetSuspended(s.old, true)
	}
	return s, nil
}

// isSyncedAsIs finds an object, which may be nil, that went to its cluster before its kind was declared.
func isSyncedAsIs(object *unstructured.Unstructured) bool {
	if object == nil {
		return false
	}
	annotations := object.GetAnnotations()
	return annotations[workload.TargetAnnotation] != "" && annotations[workload.StateAnnotation] == ""
}

// decodeObjects returns no old object for a new one.
func decodeObjects(request admission.Request) (object, old *unstructured.Unstructured, err error) {
	object = &unstructured.Unstructured{}
	err = object.UnmarshalJSON(request.Object.Raw)
	if err == nil && request.Operation == admissionv1.Update {
		old = &unstructured.Unstructured{}
		err = old.UnmarshalJSON(request.OldObject.Raw)
	}
	return object, old, err
}

func failOpen(ctx context.Context, err error) admission.Response {
	if !errors.Is(err, errNotAJob) {
		ctrl.LoggerFrom(ctx).Error(err, "Allowing a request that cannot be reviewed")
	}
	return admission.Allowed("")
}

func (r *reviewer) mutate(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupBudget)
	defer cancel()
	if isForCronJob(request) {
		return r.mutateCronJob(ctx, request)
	}
	if schema.GroupVersionResource(request.Resource) == execRequests {
		return r.sealExecRequest(ctx, request)
	}
	s, err := r.decode(request)
	if err != nil {
		return failOpen(ctx, err)
	}

	received := s.job.DeepCopy()
	s.restoreReplacedLists()
	warnings := s.newWarnings()
	job := s.defaulted()
	if s.old == nil {
		if errs := s.kind.Validate(job); slices.ContainsFunc(errs, breaksSchema) {
			return s.refuse(errs)
		}
		// kcp v0.26 discards changes to a new job's annotations, and then calls the webhook again. So the
		// hub cannot rely on this, and marks a job as queued itself.
		kinds.ClearHubAnnotations(job)
		if r.queueOf(ctx, job) != "" {
			// Manifests that were written for Kueue name a queue, and are suspended as a matter of course.
			if s.kind.Suspended(job) && kinds.QueueName(job) == "" {
				warnings = append(warnings, s.suspensionWarning())
			}
			s.kind.SetSuspended(job, true)
		}
	}
	return patchResponse(ctx, request, received, job).WithWarnings(warnings...)
}

// patchResponse turns the object that was received into another.
func patchResponse(ctx context.Context, request admission.Request, received, mutated *unstructured.Unstructured) admission.Response {
	if reflect.DeepEqual(mutated.Object, received.Object) {
		return admission.Allowed("")
	}
	encoded, err := json.Marshal(mutated.Object)
	if err != nil {
		return failOpen(ctx, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, encoded)
}

// breaksSchema reports an error for which kcp may refuse a job before it calls the validating
// webhook, in other words than a cluster's and without the job's other errors.
func breaksSchema(err *field.Error) bool {
	return err.Type == field.ErrorTypeDuplicate || err.Type == field.ErrorTypeTypeInvalid
}

// newWarnings leaves out what the user was told when the job was last written.
func (s submission) newWarnings() []string {
	warnings := kinds.Warnings(s.kind, s.job)
	if s.old == nil || len(warnings) == 0 {
		return warnings
	}
	known := kinds.Warnings(s.kind, s.old)
	return slices.DeleteFunc(warnings, func(warning string) bool { return slices.Contains(known, warning) })
}

// defaulted returns a copy of the job with its defaults. An update gets none in the labels and the
// fields of spec that it leaves alone: in a job that was stored without them, the schema may forbid
// the change.
func (s submission) defaulted() *unstructured.Unstructured {
	job := s.job.DeepCopy()
	s.kind.Default(job)
	if s.old == nil || s.kind.Declared() != nil {
		return job
	}
	if maps.Equal(s.job.GetLabels(), s.old.GetLabels()) {
		job.Object["metadata"] = runtime.DeepCopyJSONValue(s.job.Object["metadata"])
	}
	spec := tree.Object(job.Object, "spec")
	submitted := tree.Object(s.job.Object, "spec")
	stored := tree.Object(s.old.Object, "spec")
	untouched := func(name string, _ any) bool { return reflect.DeepEqual(submitted[name], stored[name]) }
	maps.DeleteFunc(spec, untouched)
	for name, value := range submitted {
		if untouched(name, value) {
			spec[name] = runtime.DeepCopyJSONValue(value)
		}
	}
	return job
}

func (r *reviewer) validate(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupBudget)
	defer cancel()
	if isForCronJob(request) {
		return r.validateCronJob(ctx, request)
	}
	s, err := r.decode(request)
	if err != nil {
		return failOpen(ctx, err)
	}
	// The other webhook may have timed out, or have been down when the old job was stored.
	s.kind.Default(s.job)

	if s.old != nil {
		s.kind.Default(s.old)
		if errs := s.kind.ValidateUpdate(s.job, s.old); len(errs) > 0 {
			return s.refuse(errs)
		}
		return admission.Allowed("").WithWarnings(r.warnOfUpdate(ctx, request, s)...)
	}

	response := r.validateNew(ctx, s).WithWarnings(r.warnIfUnseen(s.job)...)
	if response.Allowed {
		r.noteSubmitter(request, s.job)
	}
	return response
}

func (r *reviewer) warnOfUpdate(ctx context.Context, request admission.Request, s submission) (warnings []string) {
	if kinds.QueueName(s.job) != kinds.QueueName(s.old) {
		warnings = r.warnOfMissing(ctx, s.job, nil)
	}
	if s.job.GetLabels()[kinds.PriorityClassLabel] != s.old.GetLabels()[kinds.PriorityClassLabel] {
		warnings = append(warnings, r.warnOfPriorityClasses(ctx, s.job, nil)...)
	}
	if s.suspendsInVain(request) {
		warnings = append(warnings, s.suspensionWarning())
	}
	return warnings
}

// noteSubmitter relies on kcp's having given the job its UID by now, whatever the manifest said.
func (r *reviewer) noteSubmitter(request admission.Request, job *unstructured.Unstructured) {
	if r.submissions != nil && !ptr.Deref(request.DryRun, false) {
		r.submissions.Submitted(protocol.JobID(kcp.KeyOf(job).Workspace, job.GetUID()), request.UserInfo.Username)
	}
}

func (r *reviewer) validateNew(ctx context.Context, s submission) admission.Response {
	if errs := s.kind.Validate(s.job); len(errs) > 0 {
		return s.refuse(errs)
	}
	errs, warnings := r.reviewPods(ctx, s.kind, s.job)
	if len(errs) > 0 {
		return s.refuse(errs)
	}
	if s.isDisabled {
		_, message := protocol.WhyKindWaits(s.kind.Resource().GroupResource(), false)
		warnings = append(warnings, message)
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// reviewPods judges a valid job by what the provider allows and what its workspace has.
func (r *reviewer) reviewPods(ctx context.Context, kind kinds.Kind, job *unstructured.Unstructured) (errs field.ErrorList, warnings []string) {
	job = job.DeepCopy()
	pods, err := podsOf(kind, job)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Allowing a job whose pods cannot be read")
		return nil, nil
	}
	if errs := append(r.refuseOwnNamespace(ctx, job), r.refuseInsecure(ctx, job, pods)...); len(errs) > 0 {
		return errs, nil
	}
	return nil, slices.Concat(r.warnOfMissing(ctx, job, pods, kind.References(job)...), r.warnOfPriorityClasses(ctx, job, pods), r.warnOfAccounts(job, pods))
}

func (s submission) refuse(errs field.ErrorList) admission.Response {
	return refuse(schema.GroupKind{Group: s.kind.Resource().Group, Kind: s.kind.Name()}, s.job, errs)
}

// refuse answers as an API server does, with a cause for each field.
func refuse(kind schema.GroupKind, object *unstructured.Unstructured, errs field.ErrorList) admission.Response {
	status := apierrors.NewInvalid(kind, object.GetName(), errs).ErrStatus
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
}

// restoreReplacedLists lets an unchanged manifest apply twice on a kcp that replaces the lists in a strategic merge
// patch instead of merging them, as v0.32 does. kubectl sends such a patch for any value that is stored in
// another spelling, such as cpu: 0.5 for 500m, and the Job would keep nothing of its containers but that value.
// Only built-in kinds take these patches.
func (s submission) restoreReplacedLists() {
	if s.old == nil || s.kind != kinds.Job() {
		return
	}
	submitted, stored := podSpecOf(s.job), podSpecOf(s.old)
	for _, list := range []string{"initContainers", "containers", "volumes"} {
		if s.onlyRespells(list) {
			submitted[list] = runtime.DeepCopyJSONValue(stored[list])
		}
	}
}

// onlyRespells reports whether a list in the pod's spec is a patch that changes nothing. A list that
// was meant to replace the stored one is left for validation to judge.
func (s submission) onlyRespells(list string) bool {
	items, _ := podSpecOf(s.job)[list].([]any)
	return len(items) > 0 && !slices.ContainsFunc(items, func(item any) bool { return !s.respells(list, item) })
}

func (s submission) respells(list string, item any) bool {
	// An image has one spelling, so only a whole container or a real change names one.
	if fields, _ := item.(map[string]any); list != "volumes" && fields["image"] != nil {
		return false
	}
	merged := s.old.DeepCopy()
	patch := runtime.DeepCopyJSON(map[string]any{list: []any{item}})
	spec, err := strategicpatch.StrategicMergeMapPatch(podSpecOf(merged), patch, &corev1.PodSpec{})
	// A patch never repeats what is stored.
	if err != nil || reflect.DeepEqual(spec[list], podSpecOf(s.old)[list]) {
		return false
	}
	tree.Ensure(merged.Object, "spec", "template", "spec")[list] = spec[list]
	stored := s.old.DeepCopy()
	s.kind.Default(merged)
	s.kind.Default(stored)
	return reflect.DeepEqual(podSpecOf(merged)[list], podSpecOf(stored)[list])
}

func podSpecOf(job *unstructured.Unstructured) map[string]any {
	return tree.Object(job.Object, "spec", "template", "spec")
}
