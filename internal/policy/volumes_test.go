package policy

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestCheckVolumes(t *testing.T) {
	pod := func(volume string) string {
		return `spec: {template: {spec: {containers: [{name: c, image: i}], volumes: [{name: v, ` + volume + `}]}}}`
	}
	const claim = `{spec: {accessModes: [ReadWriteOnce], %s}}`
	closed, open := &workload.VolumePolicy{}, &workload.VolumePolicy{Types: []string{"nfs"}, CSIDrivers: []string{"files"}, ChooseVolume: true}
	for name, c := range map[string]struct {
		allowed      *workload.VolumePolicy
		object, want string
	}{
		"no policy":             {nil, pod(`iscsi: {}`), ""},
		"a ConfigMap":           {closed, pod(`configMap: {name: a}`), ""},
		"no source":             {closed, pod(`nfs: null`), ""},
		"NFS":                   {closed, pod(`nfs: {}`), "volume v needs nfs in spec.volumes.types"},
		"NFS, allowed":          {open, pod(`nfs: {}`), ""},
		"another type":          {open, pod(`iscsi: {}`), "needs iscsi"},
		"a type of the future":  {open, pod(`teleport: {}`), "needs teleport"},
		"a driver":              {open, pod(`csi: {driver: other}`), "needs other in spec.volumes.csiDrivers"},
		"a driver, allowed":     {open, pod(`csi: {driver: files}`), ""},
		"a plain claim":         {closed, pod(`ephemeral: {volumeClaimTemplate: ` + fmt.Sprintf(claim, "") + `}`), ""},
		"a pod's claim by name": {closed, pod(`ephemeral: {volumeClaimTemplate: ` + fmt.Sprintf(claim, "volumeName: pv") + `}`), "chooseVolume"},
		"a JobSet's by label":   {closed, `spec: {volumeClaimPolicies: [{templates: [` + fmt.Sprintf(claim, "selector: {}") + `]}]}`, "chooseVolume"},
		"the same, allowed":     {open, `spec: {volumeClaimPolicies: [{templates: [` + fmt.Sprintf(claim, "selector: {}") + `]}]}`, ""},
	} {
		var object map[string]any
		if err := yaml.Unmarshal([]byte(c.object), &object); err != nil {
			t.Fatal(err)
		}
		if err := CheckVolumes(c.allowed, object); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
