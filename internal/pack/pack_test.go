package pack

import (
	"bytes"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func FuzzBytesComeBack(f *testing.F) {
	for _, seed := range [][]byte{nil, {0}, dictionary, bytes.Repeat([]byte("longer than the window "), window/20)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := Compress(data).Expand(); !bytes.Equal(got, data) {
			t.Errorf("%d bytes have become %d others", len(data), len(got))
		}
	})
}

func TestAnAssignmentComesBack(t *testing.T) {
	a := &workload.Assignment{
		ObjectMeta: metav1.ObjectMeta{Name: "job-1", ResourceVersion: "7"},
		Spec:       workload.AssignmentSpec{Manifest: runtime.RawExtension{Raw: []byte(`{"big":9007199254740993,"text":"a \u003c b"}`)}},
		Status:     workload.AssignmentStatus{StoppedAt: &metav1.MicroTime{Time: time.UnixMicro(1_900_000_000_123_456)}},
	}
	if diff := cmp.Diff(a, New(a).Unpack()); diff != "" {
		t.Errorf("(-packed +unpacked):\n%s", diff)
	}
}
