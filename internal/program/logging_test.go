package program

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

func TestJSONLogTakesInTheLibrariesAndTheLastError(t *testing.T) {
	var out strings.Builder
	logs := logging{format: jsonFormat, verbosity: 1}
	if err := logs.start(&out); err != nil {
		t.Fatal(err)
	}
	ctrl.Log.Info("Two\nlines", "key", "team-a/train")
	ctrl.Log.V(1).Info("Detail")
	ctrl.Log.V(2).Info("Too much")
	klog.Infof("From %s", "client-go")
	klog.V(2).Info("Too much")
	logs.reportExit(&out, errors.New("lost the Lease"))

	type record struct{ Level, Msg, Key, Err string }
	var got []record
	for line := range strings.Lines(out.String()) {
		var r record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		got = append(got, r)
	}
	want := []record{
		{Level: "INFO", Msg: "Two\nlines", Key: "team-a/train"},
		{Level: "DEBUG", Msg: "Detail"},
		{Level: "INFO", Msg: "From client-go"},
		{Level: "ERROR", Msg: "Exiting", Err: "lost the Lease"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownLogFormat(t *testing.T) {
	if err := (&logging{format: "yaml"}).start(nil); err == nil || !strings.Contains(err.Error(), "text or json") {
		t.Errorf("got %v", err)
	}
}
