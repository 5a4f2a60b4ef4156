package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jobferry/jobferry/pkg/cli/internal/convert"
	"github.com/jobferry/jobferry/pkg/cli/internal/manifestfile"
)

func newConvertCommand(t terminal) *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "convert [FILE]...",
		Short: "Convert Kueue's v1beta1 queue manifests to v1beta2",
		Long: fmt.Sprintf(`Convert Kueue's v1beta1 queue manifests to v1beta2.

It reads YAML or JSON, up to %d MiB a file, from the files or else from standard
input, and prints YAML. It converts ClusterQueue, Cohort, LocalQueue,
ResourceFlavor, Topology and WorkloadPriorityClass; other objects pass through. A warning
names whatever it leaves out. On an error it prints no manifest.`, manifestfile.MaxBytes>>20),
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

func (t terminal) convertInput(path string) (documents [][]byte, err error) {
	err = t.withInput(path, func(name string, input io.Reader) error {
		result, err := convert.Manifests(input)
		for _, warning := range result.Warnings {
			t.warn("%s: %s", name, warning)
		}
		documents = result.Documents
		return err
	})
	return documents, err
}

// withInput opens a file, or standard input, and puts its name before an error.
func (t terminal) withInput(path string, read func(name string, input io.Reader) error) error {
	name, input := "standard input", t.In
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // It was only read.
		name, input = path, file
	}
	if err := read(name, input); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
