package kinds

import (
	"fmt"
	"maps"
	"math"
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds/internal/jobrules"
)

// multiKueueController is the managedBy by which a job asks to run on another cluster. Every job in
// a workspace does, and the target's own controller would ignore a job that kept it.
const multiKueueController = "kueue.x-k8s.io/multikueue"

const defaultBackoffLimit = 6

func (jobKind) Default(job *unstructured.Unstructured) {
	defaultSpec[batchv1.JobSpec](job, defaultJobObject)
	dropMultiKueue(job)

	// A Job without labels takes those of its pods. Bad ones are reported once, where they were written.
	labels := tree.Object(job.Object, "spec", "template", "metadata", "labels")
	if metadata := tree.Object(job.Object, "metadata"); metadata != nil && len(labels) > 0 && isEmptyObject(metadata["labels"]) {
		if typed, _, errs := read[map[string]string](labels, nil); len(errs)+len(metavalidation.ValidateLabels(orZero(typed), nil)) == 0 {
			metadata["labels"] = maps.Clone(labels)
		}
	}
}

// The Jobs of a JobSet get their defaults when its controller creates them.
func (jobSetKind) Default(job *unstructured.Unstructured) {
	defaultSpec[jobset.JobSetSpec](job, defaultJobSetObject)
	dropMultiKueue(job)
}

// ImpliedDefaults returns a function that fills in what each field of a job means when it is left out:
// the defaults, those that a JobSet's Jobs get later, and those that no cluster writes down. A target
// that lacks a field loses nothing if the job has this value. The result is for comparing, not storing.
func ImpliedDefaults(kind Kind) func(job map[string]any) {
	return func(content map[string]any) {
		job := &unstructured.Unstructured{Object: content}
		kind.Default(job)
		kind.imply(job)
	}
}

func (jobKind) imply(job *unstructured.Unstructured) {
	fill(tree.Object(job.Object, "spec"), "managedBy", batchv1.JobControllerName)
	fill(tree.Object(job.Object, "spec", "template", "spec"), "hostUsers", true)
}

func (k jobSetKind) imply(job *unstructured.Unstructured) {
	fill(tree.Object(job.Object, "spec"), "managedBy", jobset.JobSetControllerName)
	for _, part := range k.Parts(job) {
		ImpliedDefaults(Job())(part.Job)
	}
}

func dropMultiKueue(job *unstructured.Unstructured) {
	if spec := tree.Object(job.Object, "spec"); spec["managedBy"] == multiKueueController {
		delete(spec, "managedBy")
	}
}

// defaultSpec calls defaults for each object in the job's spec, outermost first. It then does what
// a cluster's trip through the Go types does: it spells out fields that are never omitted, which
// the schema may require, and writes quantities as canonical strings.
func defaultSpec[Spec any](job *unstructured.Unstructured, defaults func(object map[string]any, t reflect.Type)) {
	if job.Object == nil {
		return
	}
	fill(job.Object, "spec", map[string]any{})
	walk(job.Object["spec"], reflect.TypeFor[Spec](), nil, func(value any, t reflect.Type, _ *field.Path) any {
		if t == quantityType {
			return canonicalQuantity(value, false)
		}
		if object, ok := value.(map[string]any); ok && object != nil {
			fillMandatory(object, t)
			defaults(object, t)
		}
		return nil
	})
}

func fillMandatory(object map[string]any, t reflect.Type) {
	for name, member := range members(t) {
		switch kind := member.goType.Kind(); {
		case member.omitEmpty:
		case kind == reflect.String:
			fill(object, name, "")
		case kind == reflect.Int32 || kind == reflect.Int64:
			fill(object, name, int64(0))
		case members(member.goType) != nil:
			fill(object, name, map[string]any{})
		}
	}
}

// canonicalQuantity returns a quantity as a cluster writes it, or nil if it is malformed.
func canonicalQuantity(value any, roundToMilli bool) any {
	quantity, err := jobrules.ParseQuantity(quantityText(value))
	if err != nil {
		return nil
	}
	if roundToMilli {
		quantity.RoundUp(-3)
	}
	// Beyond the largest suffix, the canonical form has another value.
	text := quantity.String()
	if again, err := jobrules.ParseQuantity(text); err != nil || again.Cmp(quantity) != 0 {
		return quantityText(value)
	}
	return text
}

// fill sets a field that is absent or null.
func fill(object map[string]any, name string, value any) {
	if object != nil && object[name] == nil {
		object[name] = value
	}
}

// fillZero is fill for a field whose Go type cannot tell zero from absent.
func fillZero(object map[string]any, name string, value any) {
	if current := object[name]; object != nil && (current == nil || current == "" || current == int64(0)) {
		object[name] = value
	}
}

func isEmptyObject(value any) bool {
	object, ok := value.(map[string]any)
	return value == nil || ok && len(object) == 0
}

func defaultJobObject(object map[string]any, t reflect.Type) {
	switch t {
	case reflect.TypeFor[batchv1.JobSpec]():
		if object["parallelism"] == nil {
			fill(object, "completions", int64(1))
		}
		fill(object, "parallelism", int64(1))
		if object["backoffLimitPerIndex"] != nil {
			fill(object, "backoffLimit", int64(math.MaxInt32))
		}
		fill(object, "backoffLimit", int64(defaultBackoffLimit))
		if object["podFailurePolicy"] != nil {
			fill(object, "podReplacementPolicy", string(batchv1.Failed))
		}
		fill(object, "podReplacementPolicy", string(batchv1.TerminatingOrFailed))
		fill(object, "completionMode", string(batchv1.NonIndexedCompletion))
		fill(object, "manualSelector", false)
		fill(object, "suspend", false)
	case reflect.TypeFor[batchv1.PodFailurePolicy]():
		fill(object, "rules", []any{})
	case reflect.TypeFor[batchv1.PodFailurePolicyOnPodConditionsPattern]():
		fillZero(object, "status", string(corev1.ConditionTrue))
	default:
		defaultPodObject(object, t)
	}
}

// defaultJobSetObject has the defaults of JobSet's webhook, and those of its schema that are not
// about pods.
func defaultJobSetObject(content map[string]any, t reflect.Type) {
	switch t {
	case reflect.TypeFor[jobset.JobSetSpec]():
		fill(content, "successPolicy", map[string]any{"operator": string(jobset.OperatorAll)})
		fill(content, "startupPolicy", map[string]any{"startupPolicyOrder": string(jobset.AnyOrder)})
		fill(content, "network", map[string]any{})
	case reflect.TypeFor[jobset.Network]():
		fill(content, "enableDNSHostnames", true)
		fill(content, "publishNotReadyAddresses", true)
	case reflect.TypeFor[jobset.ReplicatedJob]():
		fill(content, "replicas", int64(1))
		fill(content, "groupName", "default")
		fill(tree.Object(content, "template"), "spec", map[string]any{})
	case reflect.TypeFor[batchv1.JobSpec]():
		fill(content, "completionMode", string(batchv1.IndexedCompletion))
	case reflect.TypeFor[corev1.PodSpec]():
		fillZero(content, "restartPolicy", string(corev1.RestartPolicyOnFailure))
	case reflect.TypeFor[corev1.ContainerPort]():
		fill(content, "protocol", string(corev1.ProtocolTCP))
	case reflect.TypeFor[jobset.FailurePolicy]():
		fill(content, "restartStrategy", string(jobset.Recreate))
		for i, rule := range tree.Objects(content, "rules") {
			fillZero(rule, "name", fmt.Sprint("failurePolicyRule", i))
		}
	case reflect.TypeFor[jobset.VolumeClaimPolicy]():
		fill(content, "retentionPolicy", map[string]any{})
	case reflect.TypeFor[jobset.VolumeRetentionPolicy]():
		fill(content, "whenDeleted", string(jobset.RetentionPolicyDelete))
	}
}
