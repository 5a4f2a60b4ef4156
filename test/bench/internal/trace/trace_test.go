package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func line(submitted, run, allocated, nodes, limit int) string {
	return fmt.Sprintf("1 %d 0 %d %d -1 -1 %d %d -1 1 1 1 -1 -1 -1 -1 -1\n", submitted, run, allocated, nodes, limit)
}

// On four nodes, the second job needs all. The third would end too late to pass it, and the fourth fills in.
var sample = "; MaxProcs: 4\n" + line(0, 500, 2, 2, 100) + line(10, 100, 4, -1, 100) + line(20, 5, 1, 1, 200) + line(30, 50, 2, 2, 60) + line(40, 0, 1, 1, 60)

func TestReplay(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	want := Waits{Jobs: 4, Mean: (90 + 180) / 4.0, Max: 180, LargeMean: 90 / 3.0, MeanBoundedSlowdown: (1 + 1.9 + 18.5 + 1) / 4}
	for name, text := range map[string]string{
		"clean": sample, "CRLF and a BOM": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16, "no header": strings.TrimPrefix(sample, "; MaxProcs: 4"),
	} {
		log, err := Parse(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got, err := Replay(t.Context(), log, 0)
		if diff := cmp.Diff(want, got); diff != "" || err != nil || log.Skipped != 1 {
			t.Errorf("%s: %v, %d skipped (-want +got):\n%s", name, err, log.Skipped, diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "no job has",
		sample + "7 50 0":         "line 7: a job has 18 fields, and this line has 3",
		line(0, 1, 1, 1, 1<<40):   "line 1: field 9",
		line(0, 1, 1, 30_000, 1):  "the limit is 20000",
		sample + "; MaxProcs: 3":  "a job needs 4 processors",
		sample + "; MaxProcs: 3x": `size as "3x"`,

		strings.Replace(sample, "500", "NaN", 1): `line 2: field 4 is "NaN"`,
	} {
		if _, err := Parse(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got the error %v, want %q, for:\n%s", err, want, text)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		log, err := Parse(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, job := range log.Jobs {
			if job.Nodes < 1 || job.Nodes > log.Nodes || job.Run <= 0 || job.Run > job.Limit {
				t.Errorf("%+v cannot run on %d nodes", job, log.Nodes)
			}
		}
	})
}
