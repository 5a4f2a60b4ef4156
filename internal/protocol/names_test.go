package protocol

import (
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Objects are stored under these names. If this test fails, an upgrade would lose track of running jobs.
func TestNamesAreStable(t *testing.T) {
	for got, want := range map[string]string{
		TargetNamespace("east", "uid"):                   "kcp-syncer-east-c63yrjyo",
		ClusterNamespace("ws", "default"):                "kcp-default-l7eqzwmapfqedtdu",
		AssignmentName("ws", "my.job", "uid", 2):         "my-job-6lhc7meon7pkaghm-2",
		WorkloadName("JobSet", "train", "uid"):           "jobset-train-c63yr",
		EnvelopeName("ws", "default", "Secret", "token"): "dependency-by3vnnyazmlfjsfm",
		ShardEndpointName("https://beta:6443/export"):    "beta-6443-tnxmw",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAShardEndpointIsNamedAfterItsHost(t *testing.T) {
	const path = "/services/apiexport/compute/kubernetes"
	seen := map[string]string{}
	for endpoint, start := range map[string]string{
		"":                                    "unknown",
		"https://beta.kcp:6443" + path:        "beta-kcp-6443-",
		"https://Beta.KCP:6443" + path:        "beta-kcp-6443-",
		"https://beta.kcp:6443/second" + path: "beta-kcp-6443-",
		"https://[::1]:6443" + path:           "1--6443-",
		"https://unknown" + path:              "unknown-",
		"https://" + strings.Repeat("long.", 20) + "a" + path: "long-long-",
		"https://" + strings.Repeat("long.", 20) + "b" + path: "long-long-",
	} {
		name := ShardEndpointName(endpoint)
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || !strings.HasPrefix(name, start) {
			t.Errorf("%q gave %s, want a label that starts with %s: %v", endpoint, name, start, problems)
		}
		if other, taken := seen[name]; taken {
			t.Errorf("%q and %q both give %s", endpoint, other, name)
		}
		seen[name] = endpoint
	}
}

func TestNamesAreDistinctDNSLabels(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	seen := map[string]string{}
	for range 2000 {
		// Long names with a common start, so that only the hash can tell them apart.
		name := strings.Repeat("a.", random.IntN(100)) + strings.Repeat("b", 1+random.IntN(40))
		for _, derived := range []string{ClusterNamespace("ws", name), ClusterNamespace(name, "ns"), AssignmentName(name, name, "uid", 1<<30)} {
			if problems := validation.IsDNS1123Label(derived); len(problems) > 0 {
				t.Fatalf("%s: %v", derived, problems)
			}
			if other, taken := seen[derived]; taken && other != name {
				t.Fatalf("%s and %s both give %s", name, other, derived)
			}
			seen[derived] = name
		}
	}
	if longest := TargetNamespace(strings.Repeat("a", MaxTargetName), "uid"); len(longest) != validation.DNS1123LabelMaxLength {
		t.Errorf("the longest target's namespace has %d characters", len(longest))
	}
}
