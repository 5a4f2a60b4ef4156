package policy

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

const (
	privileged = workload.PodSecurityPrivileged
	baseline   = workload.PodSecurityBaseline
	restricted = workload.PodSecurityRestricted
)

func TestLevel(t *testing.T) {
	level := func(target, workspace workload.PodSecurityLevel) workload.PodSecurityLevel {
		return PodRules{Level: target}.For(workload.WorkspacePolicySpec{PodSecurity: workspace}).Level
	}
	for _, tt := range []struct{ a, b, want workload.PodSecurityLevel }{
		{"", "", baseline},
		{"", privileged, privileged},
		{"", restricted, restricted},
		{privileged, privileged, privileged},
		{privileged, baseline, baseline},
		{privileged, restricted, restricted},
		{baseline, restricted, restricted},
	} {
		if got, swapped := level(tt.a, tt.b), level(tt.b, tt.a); got != tt.want || swapped != tt.want {
			t.Errorf("%q and %q give %q, and swapped %q; want %q", tt.a, tt.b, got, swapped, tt.want)
		}
	}
}

func TestCheck(t *testing.T) {
	const (
		plain    = `spec: {containers: [{name: c}]}`
		hostPath = `spec: {volumes: [{name: root, hostPath: {path: /}}]}`
		hardened = `
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers: [{name: c, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
  volumes: [{name: scratch}]`
	)
	for name, tt := range map[string]struct {
		level    workload.PodSecurityLevel
		template string
		want     string
	}{
		"plain pod":               {baseline, plain, ""},
		"host path":               {baseline, hostPath, `violates PodSecurity "baseline": hostPath volumes (volume "root")`},
		"host path, privileged":   {privileged, hostPath, ""},
		"init container":          {baseline, `spec: {initContainers: [{name: i, securityContext: {privileged: true}}]}`, `container "i"`},
		"annotation":              {baseline, `metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}}`, "AppArmor"},
		"plain pod, restricted":   {restricted, plain, "runAsNonRoot"},
		"volume without a source": {restricted, hardened, ""},
		"an allowed capability":   {baseline, `spec: {containers: [{name: c, securityContext: {capabilities: {add: [IPC_LOCK]}}}]}`, ""},
		"another beside it":       {baseline, `spec: {initContainers: [{name: c, securityContext: {capabilities: {add: [IPC_LOCK, SYS_ADMIN]}}}]}`, `must not include "SYS_ADMIN" in`},
		"unknown level":           {"lax", plain, "runAsNonRoot"},
	} {
		t.Run(name, func(t *testing.T) {
			var template corev1.PodTemplateSpec
			if err := yaml.UnmarshalStrict([]byte(tt.template), &template); err != nil {
				t.Fatal(err)
			}
			err := PodRules{tt.level, []corev1.Capability{"IPC_LOCK"}}.Check(&template)
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}

func TestCapabilities(t *testing.T) {
	type list = []corev1.Capability
	for _, c := range []struct{ target, workspace, want list }{
		{nil, nil, nil},
		{list{"A"}, nil, list{"A"}},
		{nil, list{"A"}, list{"A"}},
		{list{"A", "B"}, list{"B", "C"}, list{"B"}},
		{list{"A"}, list{"C"}, nil},
	} {
		rules := PodRules{Capabilities: c.target}.For(workload.WorkspacePolicySpec{AllowedCapabilities: c.workspace})
		if !slices.Equal(rules.Capabilities, c.want) || (rules.Enforced() == baseline) != (c.want == nil) {
			t.Errorf("%v and %v give %v, and the cluster enforces %s", c.target, c.workspace, rules.Capabilities, rules.Enforced())
		}
	}
}
