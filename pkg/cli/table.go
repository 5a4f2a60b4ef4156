package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"
)

// printRows aligns cells as kubectl get does. No text of a user's or a server's can start a row or a column.
func printRows(out io.Writer, rows [][]string) error {
	table := printers.GetNewTabWriter(out)
	for _, cells := range rows {
		escaped := make([]string, len(cells))
		for i, cell := range cells {
			escaped[i] = cmp.Or(oneLine(cell), "<none>")
		}
		fmt.Fprintln(table, strings.Join(escaped, "\t"))
	}
	return table.Flush()
}

func oneLine(text string) string {
	return printers.EscapeTerminal(strings.Join(strings.Fields(text), " "))
}

func ageOf(created metav1.Time) string {
	return duration.HumanDuration(time.Since(created.Time))
}
