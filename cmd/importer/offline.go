package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/jobferry/jobferry/pkg/importer"
)

func newOutput(command *cobra.Command) *importer.Output {
	out := &importer.Output{Manifests: os.Stdout, Note: note}
	command.Flags().BoolVar(&out.KeepRules, "keep-rules", false, "keep the CEL rules that only a kcp newer than v0.26 accepts")
	return out
}

func printCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "print (RESOURCE... | --all)",
		Short: "Print a cluster's resources as APIResourceSchemas or CRDs",
		Long: `Print a cluster's resources as APIResourceSchemas or CRDs. Repairs go to standard error.

Many schemas are too large for a client-side apply: use kubectl create, or apply --server-side.`,
		Example: `  importer print jobs jobsets | kubectl --kubeconfig provider.kubeconfig create -f -
  importer print deployments.v1.apps --format crd`,
	}
	cluster, out := newConnection(command.Flags(), "", "the cluster"), newOutput(command)
	all := command.Flags().Bool("all", false, "print every resource that discovery lists")
	listRepairs := command.Flags().Bool("list-repairs", false, "list every repair with its path, instead of counting them")
	format := command.Flags().String("format", string(importer.FormatAPIResourceSchema), "apiresourceschema, crd, or pinned for a NegotiatedAPIResource")
	command.RunE = func(command *cobra.Command, names []string) error {
		if named := strings.Trim(strings.Join(names, ""), ", ") != ""; named == *all {
			return errors.New("name resources, such as jobs.batch, or give --all, but not both")
		}
		config, err := cluster.config()
		if err != nil {
			return err
		}
		out.CountRepairs = !*listRepairs
		return importer.Print(command.Context(), config, names, importer.Format(strings.ToLower(*format)), *out)
	}
	return command
}

func repairCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "repair (FILE | -)",
		Short:   "Repair the schemas in a file of CRDs, APIResourceSchemas or bare schemas",
		Long:    "Print a YAML or JSON file with its schemas repaired. Repairs go to standard error, and the file is not changed.",
		Example: "  importer repair crds.yaml > repaired.yaml",
		Args:    cobra.ExactArgs(1),
	}
	out := newOutput(command)
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		file := os.Stdin
		if args[0] != "-" {
			if file, err = os.Open(args[0]); err != nil {
				return err
			}
		}
		if err := errors.Join(importer.RepairFile(file, *out), file.Close()); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		return nil
	}
	return command
}

func diffCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "diff [RESOURCE...]",
		Short: "Print the field-level difference between two clusters",
		Long: `Print the field-level difference between two clusters, in the resources named or in all.

The exit code is 0 if there is none, 1 if there is, and 2 after an error.`,
		Example: `  importer diff jobs --left-context old --right-context new
  importer diff --left-kubeconfig east.kubeconfig --right-kubeconfig west.kubeconfig -o json`,
	}
	left, right := newConnection(command.Flags(), "left-", "the first cluster"), newConnection(command.Flags(), "right-", "the second cluster")
	output := command.Flags().StringP("output", "o", "table", "table or json")
	command.MarkFlagsOneRequired("left-kubeconfig", "left-context", "right-kubeconfig", "right-context")
	command.RunE = func(command *cobra.Command, names []string) error {
		if *output != "table" && *output != "json" {
			return fmt.Errorf("unknown output %q: use table or json", *output)
		}
		leftConfig, leftErr := left.config()
		rightConfig, rightErr := right.config()
		if err := errors.Join(leftErr, rightErr); err != nil {
			return err
		}
		differences, err := importer.Compare(command.Context(), leftConfig, rightConfig, names...)
		if err == nil {
			err = writeDifferences(command.OutOrStdout(), differences, *output == "json")
		}
		if err == nil && len(differences) > 0 {
			return errDiffer
		}
		return err
	}
	return command
}

func writeDifferences(out io.Writer, differences []importer.Difference, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(append([]importer.Difference{}, differences...))
	}
	if len(differences) == 0 {
		note("No differences.")
		return nil
	}
	table := printers.GetNewTabWriter(out)
	fmt.Fprintln(table, "RESOURCE\tPATH\tASPECT\tLEFT\tRIGHT")
	for _, d := range differences {
		row(table, d.Resource, d.Path, d.Aspect, shorten(d.Left), shorten(d.Right))
	}
	return table.Flush()
}

// shorten keeps one long enum or rule from widening the whole table.
func shorten(cell string) string {
	if short := fmt.Sprintf("%.60s", cell); short != cell {
		return short + "…"
	}
	return cell
}

// row writes one line of a table, whatever its cells hold.
func row(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printers.EscapeTerminal(strings.Join(strings.Fields(cell), " ")), "-")
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}
