package cli

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/jobferry/jobferry/internal/manifests"
)

func TestPlacementFlags(t *testing.T) {
	var flags placementFlags
	set := pflag.NewFlagSet("sync", pflag.ContinueOnError)
	flags.register(set)
	if err := set.Parse([]string{
		"--tolerations=a, b,", "--tolerations=c", "--node-selector=pool=system", "--priority-class=high", "--image-pull-secrets=one, two",
	}); err != nil {
		t.Fatal(err)
	}
	want := manifests.Placement{
		Tolerations:   []corev1.Toleration{{Key: "a", Operator: "Exists"}, {Key: "b", Operator: "Exists"}, {Key: "c", Operator: "Exists"}},
		NodeSelector:  map[string]string{"pool": "system"},
		PriorityClass: "high",
		PullSecrets:   []corev1.LocalObjectReference{{Name: "one"}, {Name: "two"}},
	}
	got, err := flags.parse()
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestParseToleration(t *testing.T) {
	for text, want := range map[string]corev1.Toleration{
		"gpu":                             {Key: "gpu", Operator: "Exists"},
		"gpu:NoExecute":                   {Key: "gpu", Operator: "Exists", Effect: "NoExecute"},
		"gpu=":                            {Key: "gpu", Operator: "Equal"},
		"gpu=a100":                        {Key: "gpu", Operator: "Equal", Value: "a100"},
		"example.com/gpu=a100:NoSchedule": {Key: "example.com/gpu", Operator: "Equal", Value: "a100", Effect: "NoSchedule"},
		"gpu=a100:PreferNoSchedule":       {Key: "gpu", Operator: "Equal", Value: "a100", Effect: "PreferNoSchedule"},
	} {
		if got, err := parseToleration(text); err != nil || got != want {
			t.Errorf("%s: got %+v and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "=a", ":NoSchedule", "gpu:", "gpu:noschedule", "gpu:NoSchedule-", "gpu:NoExecute:60", "gpu=a=b", "gpu=a b"} {
		if got, err := parseToleration(text); err == nil {
			t.Errorf("took %q for %+v", text, got)
		}
	}
}

func FuzzParseToleration(f *testing.F) {
	f.Add("example.com/gpu=a100:NoSchedule")
	f.Add("gpu")
	f.Fuzz(func(t *testing.T, text string) {
		toleration, err := parseToleration(text)
		if err != nil {
			return
		}
		written := toleration.Key
		if toleration.Operator == corev1.TolerationOpEqual {
			written += "=" + toleration.Value
		}
		if toleration.Effect != "" {
			written += ":" + string(toleration.Effect)
		}
		// A toleration without a key would tolerate every taint.
		if written != text || toleration.Key == "" {
			t.Errorf("%q gave %+v", text, toleration)
		}
	})
}
