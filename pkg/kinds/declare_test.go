package kinds

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	shipped "github.com/jobferry/jobferry/config/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

// declared compiles a shipped description, with some fields of its spec replaced.
func declared(t testing.TB, kind string, edits ...string) *Declared {
	t.Helper()
	compiled, errs := Declare(described(t, kind, edits...))
	if len(errs) > 0 {
		t.Fatal(errs.ToAggregate())
	}
	return compiled
}

func described(t testing.TB, kind string, edits ...string) *workload.JobKind {
	t.Helper()
	description := jobcases.Description(kind)
	for _, edit := range edits {
		if err := yaml.UnmarshalStrict([]byte(edit), &description.Spec); err != nil {
			t.Fatal(err)
		}
	}
	return description
}

func TestAnInvalidDescriptionNamesTheField(t *testing.T) {
	for edit, want := range map[string]string{
		`{version: ""}`:                                        "spec.version: Invalid value",
		`{kind: "A b"}`:                                        "spec.kind: Invalid value",
		`{podSets: []}`:                                        "spec.podSets: Required value",
		`{podSets: [{path: .spec}]}`:                           "spec.podSets[0].path: Invalid value: \".spec\": \"\" is not a field's name",
		`{podSets: [{path: status.pods}]}`:                     "it must start with spec",
		`{podSets: [{template: "a[*]"}]}`:                      "spec.podSets[0].template: Invalid value",
		`{podSets: [{name: both}]}`:                            "give either name or nameFrom",
		`{podSets: [{count: "'two'"}]}`:                        "spec.podSets[0].count: Invalid value: it gives string, and must give int",
		`{podSets: [{indexLabel: "a b"}]}`:                     "spec.podSets[0].indexLabel",
		`{suspend: {path: ""}}`:                                "spec.suspend.path: Required value",
		`{suspend: {path: "spec.a[*].b"}}`:                     "it must lead to one field",
		`{suspend: {path: spec}}`:                              "it must end in the name of a field",
		`{status: {stopped: ""}}`:                              "spec.status.stopped: Required value",
		`{status: {failed: "self.a ="}}`:                       "spec.status.failed: Invalid value: line 1, column 8",
		`{status: {failed: "failedPods.a > 0"}}`:               "undeclared reference to 'failedPods'",
		`{refuse: [{message: ""}]}`:                            "spec.refuse[0].message: Required value",
		`{force: [{value: ""}]}`:                               "spec.force[0].value: Required value",
		`{strip: [{path: metadata.name}]}`:                     "spec.strip[0].path",
		`{references: [{path: spec.a, kind: Pod}]}`:            "spec.references[0].kind: Unsupported value",
		`{mutable: [spec.tfReplicaSpecs.Chief.template.spec]}`: "it must lie outside the pod template",
		`{mutable: [spec.tfReplicaSpecs]}`:                     "it must lie outside the pod template",
		`{autoscaling: {path: spec.a, child: {resource: "*", namePath: status.a, specPath: spec.b}}}`: "spec.autoscaling.child.resource",
		`{refuse: [{message: ` + strings.Repeat("a", 40<<10) + `}]}`:                                  "the limit is 32 KiB",
	} {
		_, errs := Declare(described(t, "TFJob", edit))
		expect(t, errs, want)
	}
}

func TestCheckName(t *testing.T) {
	for name, isValid := range map[string]bool{
		"rayjobs.ray.io": true, "things.x-k8s.io": true,
		"rayjobs": false, "jobs.batch": false, "deployments.apps": false, "RayJobs.ray.io": false, "*.ray.io": false,
		"jobsets.jobset.x-k8s.io": false, "assignments.workload.kcp.io": false, "roles.rbac.authorization.k8s.io": false,
	} {
		if err := CheckName(name); (err == nil) != isValid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnAssignmentCarriesItsDescription(t *testing.T) {
	carrying := func(kind *Declared, description *runtime.RawExtension) Kind {
		resource := kind.Resource()
		source := workload.Source{Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: kind.Name()}
		carried, _ := Registry(All()).Of(&workload.Assignment{Spec: workload.AssignmentSpec{Source: source, JobKind: description}})
		return carried
	}
	for _, description := range shipped.Shipped() {
		kind := declared(t, description.Spec.Kind)
		if first := carrying(kind, kind.Encode()); !Same(first, kind) || first != carrying(kind, kind.Encode()) {
			t.Errorf("%s is not read back, or is compiled each time", kind.Name())
		}
	}

	kind := declared(t, "TFJob")
	if !Same(kind, declared(t, "TFJob", "disabled: true")) || Same(kind, declared(t, "TFJob", "ttlPath: spec.other")) || Same(kind, Job()) {
		t.Error("only a change of its rules makes another description")
	}
	later := carrying(kind, &runtime.RawExtension{Raw: append([]byte(`{"newRule": true,`), kind.Encode().Raw[1:]...)})
	expect(t, later.Prepare(jobcases.Shipped("TFJob")), "upgrade it")
}

// FuzzDeclare checks that no description, and no job, makes a kind panic, and that an accepted job can be read.
func FuzzDeclare(f *testing.F) {
	for _, description := range shipped.Shipped() {
		source, _ := shipped.Source(description.Name)
		job, _ := jobcases.Shipped(description.Spec.Kind).MarshalJSON()
		f.Add(source, job)
	}
	f.Fuzz(func(t *testing.T, source, encoded []byte) {
		description, job := &workload.JobKind{}, jobcases.Shipped("TFJob")
		if yaml.Unmarshal(source, description) != nil || job.UnmarshalJSON(encoded) != nil {
			return
		}
		kind, errs := Declare(description)
		if len(errs) > 0 || len(kind.Validate(job)) > 0 {
			return
		}
		expect(t, kind.Prepare(job), "")
		if _, err := kind.Progress(job); err != nil || !kind.Suspended(job) {
			t.Errorf("prepared, it is not suspended, or has the error %v", err)
		}
		for _, part := range kind.Parts(job) {
			if _, err := part.PodTemplate(); err != nil {
				t.Errorf("%s: %v", part.Name, err)
			}
		}
	})
}
