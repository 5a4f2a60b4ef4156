package protocol

import "testing"

func TestStays(t *testing.T) {
	for key, want := range map[string]bool{
		"app":                                 false,
		"kcp.io":                              false,
		"example.com/kcp.io":                  false,
		"notkcp.io/key":                       false,
		"sandbox.workload.kcp.io/run-for":     false,
		"alpha.jobset.sigs.k8s.io/exclusive":  false,
		"kcp.io/cluster":                      true,
		"claimed.internal.apis.kcp.io/abc":    true,
		"workload.kcp.io/owner":               true,
		"kueue.x-k8s.io/queue-name":           true,
		"provreq.kueue.x-k8s.io/maxRunPeriod": true,
		"kubectl.kubernetes.io/last-applied-configuration": true,
	} {
		if got := StaysInWorkspace(key); got != want {
			t.Errorf("StaysInWorkspace(%q) = %t, want %t", key, got, want)
		}
	}
}
