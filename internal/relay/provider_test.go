package relay

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAPageOfOutsizedJobsCanBeRead(t *testing.T) {
	job := FleetJob{Requests: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}}
	for i := range 2 * maxListedResources {
		job.Requests[corev1.ResourceName(fmt.Sprint(strings.Repeat("a", 250), "/", i))] = resource.MustParse("1")
	}
	var page FleetPage
	for hasRoom := true; hasRoom; {
		var err error
		if hasRoom, err = page.Add(fmt.Sprint(len(page.Items)+1), job); err != nil {
			t.Fatal(err)
		}
	}
	encoded, err := json.Marshal(page)
	if err != nil || len(encoded) > maxAnswer || page.Next != fmt.Sprint(len(page.Items)) {
		t.Errorf("it has %d jobs in %d bytes, and goes on after %s: %v", len(page.Items), len(encoded), page.Next, err)
	}
	if shown := page.Items[0].Requests; len(shown) != maxListedResources || shown.Name("nvidia.com/gpu", "").Value() != 8 {
		t.Errorf("a job shows %v", shown)
	}
}
