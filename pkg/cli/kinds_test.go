package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/jobcases"
)

func TestKindsCheck(t *testing.T) {
	manifest := func(patches ...string) string {
		encoded, _ := jobcases.Shipped("RayJob", patches...).MarshalJSON()
		return "{apiVersion: v1, kind: ConfigMap}\n---\n" + string(encoded)
	}
	source, err := run(t, "", "kinds", "show", "rayjob")
	if err != nil {
		t.Fatal(err)
	}
	edited := func(old, replacement string) string {
		file := filepath.Join(t.TempDir(), "kind.yaml")
		if err := os.WriteFile(file, []byte(strings.Replace(source, old, replacement, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	for _, c := range []struct {
		description, manifest string
		want                  string
		fails                 bool
	}{
		{"rayjobs.ray.io", manifest(), "Requests: cpu=3500m,memory=712Mi", false},
		{edited("", ""), manifest(), "small 2 cpu=1,memory=256Mi", false},
		{"RayJob", manifest("status: {jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}"), "Outcome: Succeeded", false},
		{"RayJob", manifest("spec: {authOptions: {}, rayClusterSpec: {authOptions: {secretName: token}}}"), "Travels with: secret/token", false},
		{"RayJob", manifest("spec: {submissionMode: InteractiveMode}"), "Refused: spec.submissionMode", true},
		{"RayCluster", manifest(), "it has no object with apiVersion ray.io/v1 and kind RayCluster", true},
		{"absent.yaml", manifest(), "there is no such file", true},
		{edited("path: spec.suspend", "path: suspend"), manifest(), "spec.suspend.path: Invalid value", true},
		{edited("  status:", "  states:"), manifest(), `unknown field "spec.states"`, true},
		{edited("value: 'true'", "value: true"), manifest(), "put one such as 1 or true in quotes", true},
	} {
		stdout, err := run(t, c.manifest, "kinds", "check", c.description, "-")
		if got := strings.Join(strings.Fields(fmt.Sprint(stdout, err)), " "); (err != nil) != c.fails || !strings.Contains(got, c.want) {
			t.Errorf("want %q, got %v after:\n%s", c.want, err, stdout)
		}
	}
}

func TestEnablingKeepsWhatTheProviderChose(t *testing.T) {
	for _, c := range []struct {
		options             enableOptions
		isEdited, isAllowed bool
	}{
		{enableOptions{}, true, true},
		{enableOptions{reset: true}, false, true},
		{enableOptions{allowAutoscaling: new(false)}, true, false},
	} {
		kind := jobcases.Description("RayJob")
		kind.UID, kind.Spec.Disabled, kind.Spec.TTLPath = "stored", true, "spec.edited"
		kind.Spec.Autoscaling = &workload.AutoscalingRule{Allowed: true}
		err := c.options.edit(kind)
		if spec := kind.Spec; err != nil || spec.Disabled || (spec.TTLPath != "") != c.isEdited || spec.Autoscaling.Allowed != c.isAllowed {
			t.Errorf("%+v gives %+v, %v", c.options, spec, err)
		}
	}
}
