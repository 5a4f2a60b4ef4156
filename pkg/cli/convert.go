package cli

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/pkg/cli/internal/convert"
)

func newConvertCommand(t terminal) *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "convert [FILE]...",
		Short: "Convert Kueue's v1beta1 queue manifests to v1beta2",
		Long: fmt.Sprintf(`Convert Kueue's v1beta1 queue manifests to v1beta2.

It reads YAML or JSON, up to %d MiB a file, from the files or else from standard
input, and prints YAML. It converts ClusterQueue, Cohort, LocalQueue,
ResourceFlavor and WorkloadPriorityClass; other objects pass through. A warning
names whatever it leaves out. On an error it prints no manifest.`, convert.MaxInput>>20),
		Example: `  # Apply old manifests to the compute workspace
  kubectl kcp workload convert queues.yaml | kubectl apply -f -

  # Copy the quota of a cluster that runs an older Kueue
  kubectl --context old get clusterqueues,resourceflavors -o yaml | kubectl kcp workload convert`,
		RunE: func(_ *cobra.Command, args []string) error {
			inputs := slices.Concat(files, args)
			if len(inputs) == 0 {
				inputs = []string{standardStream}
			}
			var documents [][]byte
			for _, input := range inputs {
				converted, err := t.convertInput(input)
				if err != nil {
					return err
				}
				documents = append(documents, converted...)
			}
			_, err := t.Out.Write(bytes.Join(documents, []byte("---\n")))
			return err
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "A file to convert, or - for standard input. Repeat it for several")
	return command
}

func (t terminal) convertInput(path string) ([][]byte, error) {
	name, input := "standard input", t.In
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close() //nolint:errcheck // It was only read.
		name, input = path, file
	}
	result, err := convert.Manifests(input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, warning := range result.Warnings {
		t.warn("%s: %s", name, warning)
	}
	return result.Documents, nil
}
