// Package kinds embeds the JobKinds that jobferry ships. They are ordinary ones, which a provider may apply, copy or edit.
package kinds

import (
	"embed"
	"fmt"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

//go:embed *.yaml
var files embed.FS

// Shipped returns them in the order of their names. The caller may modify them.
func Shipped() []workload.JobKind {
	// The files are part of the binary, so an error is a bug.
	entries, err := files.ReadDir(".")
	utilruntime.Must(err)
	shipped := make([]workload.JobKind, len(entries))
	for i, entry := range entries {
		data, err := files.ReadFile(entry.Name())
		utilruntime.Must(err)
		if err := yaml.UnmarshalStrict(data, &shipped[i]); err != nil {
			panic(fmt.Errorf("%s: %w", entry.Name(), err))
		}
	}
	return shipped
}

// Source returns the file of a shipped JobKind, with its comments.
func Source(name string) ([]byte, error) {
	return files.ReadFile(name + ".yaml")
}
