package policy

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestAllows(t *testing.T) {
	for granted, want := range map[string]bool{
		"": false, "ws2": false, "w,s": false, "root:ws": false, "w*": false,
		"ws": true, "*": true, "a, ws": true, "a\nws\n": true,
		"root:team": true, ":root:team": true, "root:team:child": false, "root:other": false,
	} {
		queue := &metav1.ObjectMeta{Annotations: map[string]string{workload.GrantedWorkspacesAnnotation: granted}}
		if got := recorded("root:team", "ws", "root:other", "ws2").Includes(Granted(queue), "ws"); got != want {
			t.Errorf("with the grant %q, Includes = %t, want %t", granted, got, want)
		}
	}
}

func TestSet(t *testing.T) {
	queue := &metav1.ObjectMeta{}
	if SetGranted(queue, []string{"b", "a", "b"}); queue.Annotations[workload.GrantedWorkspacesAnnotation] != "a,b" {
		t.Errorf("got the annotations %v", queue.Annotations)
	}
	if SetGranted(queue, nil); len(queue.Annotations) > 0 {
		t.Errorf("revoking every grant left %v", queue.Annotations)
	}
}
