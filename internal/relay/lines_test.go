package relay

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
)

const stamp = "2030-01-01T00:00:0%dZ "

func TestSplitLines(t *testing.T) {
	at := func(second int) string { return fmt.Sprintf(stamp, second) }
	filler := strings.Repeat("x", maxPiece-len(at(1)))
	broken := errors.New("broken")
	for name, tc := range map[string]struct {
		log  string
		err  error
		want []string
	}{
		"lines":                   {log: at(1) + "a b\n" + at(2) + "\n", want: []string{"1 a b\n", "2 \n"}},
		"no last line break":      {log: at(1) + "a", want: []string{"1 a"}},
		"no timestamp":            {log: at(1) + "a\nunable to retrieve logs", want: []string{"1 a\n", "1 unable to retrieve logs"}},
		"a time in a long line":   {log: at(1) + filler + at(2) + "a\n", want: []string{"1 " + filler, "1 " + at(2) + "a\n"}},
		"half a line, then error": {log: at(1) + "a\n" + at(2) + "b", err: broken, want: []string{"1 a\n"}},
	} {
		log := io.Reader(strings.NewReader(tc.log))
		if tc.err != nil {
			log = io.MultiReader(log, iotest.ErrReader(tc.err))
		}
		var got []string
		err := SplitLines(log, time.Time{}, func(at time.Time, text []byte) { got = append(got, fmt.Sprintf("%d %s", at.Second(), text)) })
		if diff := cmp.Diff(tc.want, got); diff != "" || !errors.Is(err, tc.err) {
			t.Errorf("%s: error %v (-want +got):\n%s", name, err, diff)
		}
	}
}

// Whatever a container writes comes out as it went in.
func FuzzSplitLines(f *testing.F) {
	for _, seed := range []string{"", "a\n\n b", fmt.Sprintf(stamp, 5) + "\xff\r\n", strings.Repeat("x ", maxPiece)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		var log, got strings.Builder
		for line := range strings.Lines(written) {
			fmt.Fprintf(&log, stamp+"%s", 1, line)
		}
		err := SplitLines(strings.NewReader(log.String()), time.Time{}, func(at time.Time, text []byte) {
			if got.Write(text); at.Second() != 1 || len(text) > maxPiece {
				t.Errorf("a piece of %d bytes has the time %s", len(text), at)
			}
		})
		if err != nil || got.String() != written {
			t.Errorf("got %q, %v", got.String(), err)
		}
	})
}
