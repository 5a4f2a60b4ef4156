package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
)

// confinedVolumes reach nothing outside the pod's namespace. A hostPath does, and is for Pod Security to judge.
var confinedVolumes = []string{
	"configMap", "downwardAPI", "emptyDir", "ephemeral", "hostPath", "image", "persistentVolumeClaim", "projected", "secret",
}

// CheckVolumes returns an error if an object reaches storage in a way that a target does not allow. It reads the
// object unstructured, so that a type of volume which is newer than the binary is refused too. A nil policy allows all.
func CheckVolumes(allowed *workload.VolumePolicy, object map[string]any) error {
	if allowed == nil {
		return nil
	}
	for _, pod := range tree.PodSpecs(object) {
		for _, volume := range tree.Objects(pod, "volumes") {
			if err := checkVolume(allowed, volume); err != nil {
				return err
			}
		}
	}
	if !allowed.ChooseVolume && choosesVolume(object["spec"]) {
		return errors.New("a claim that chooses its PersistentVolume by volumeName or selector needs spec.volumes.chooseVolume")
	}
	return nil
}

func checkVolume(allowed *workload.VolumePolicy, volume map[string]any) error {
	for _, source := range slices.Sorted(maps.Keys(volume)) {
		if source == "name" || volume[source] == nil || slices.Contains(confinedVolumes, source) || slices.Contains(allowed.Types, source) {
			continue
		}
		if source != "csi" {
			return fmt.Errorf("volume %v needs %s in spec.volumes.types", volume["name"], source)
		}
		if driver, _ := tree.Object(volume, "csi")["driver"].(string); !slices.Contains(allowed.CSIDrivers, driver) {
			return fmt.Errorf("volume %v needs %s in spec.volumes.csiDrivers", volume["name"], driver)
		}
	}
	return nil
}

// choosesVolume looks for the spec of a claim at any depth, and knows it by the access modes that each must have.
func choosesVolume(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		named, _ := value["volumeName"].(string)
		if value["accessModes"] != nil && (named != "" || value["selector"] != nil) {
			return true
		}
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), choosesVolume)
	case []any:
		return slices.ContainsFunc(value, choosesVolume)
	default:
		return false
	}
}
