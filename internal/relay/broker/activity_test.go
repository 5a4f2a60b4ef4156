package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/endpoint"
	"github.com/jobferry/jobferry/internal/relay"
)

// The test on a real node shows that kubectl's frames are as these.

var spdyPingFrame = []byte{0x80, 3, 0, spdyPing, 0, 0, 0, 4, 0, 0, 0, 1}

func spdyData(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 1}, uint32(len(payload))), payload...)
}

const binaryOpcode, pingOpcode, pongOpcode = 2, 9, 10

func websocketFrame(opcode byte, isMasked bool, payload []byte) []byte {
	frame := []byte{0x80 | opcode, byte(len(payload))}
	if len(payload) >= 1<<16 {
		frame = binary.BigEndian.AppendUint64([]byte{frame[0], websocketLargeSize}, uint64(len(payload)))
	} else if len(payload) >= websocketMediumSize {
		frame = binary.BigEndian.AppendUint16([]byte{frame[0], websocketMediumSize}, uint16(len(payload)))
	}
	mask := []byte{0, 0, 0, 0}
	if isMasked {
		frame[1] |= websocketMaskBit
		mask = []byte{0x11, 0x82, 0x33, 0xf4}
		frame = append(frame, mask...)
	}
	for i, b := range payload {
		frame = append(frame, b^mask[i%4])
	}
	return frame
}

var (
	overSPDY      = http.Header{"Upgrade": {"SPDY/3.1"}}
	overWebSocket = http.Header{"Upgrade": {"websocket"}, "Sec-Websocket-Protocol": {"v5.channel.k8s.io"}}
	tunnelled     = http.Header{"Upgrade": {"websocket"}, "Sec-Websocket-Protocol": {"SPDY/3.1+portforward.k8s.io"}}
)

// lastActivity returns how many bytes had been read when the session was last active.
func lastActivity(header http.Header, sent []byte) (at int) {
	unread := bytes.NewReader(sent)
	watchActivity(header, bufio.NewReader(iotest.OneByteReader(unread)), func() { at = len(sent) - unread.Len() })
	return at
}

func TestASessionIsActiveUntilItsLastData(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		// The data looks like pings, in each of the three sizes of a WebSocket frame.
		data := bytes.Repeat(spdyPingFrame, 6000)[:[]int{1, 130, 70_000}[random.IntN(3)]+random.IntN(100)]
		isMasked, cut := random.IntN(2) == 0, random.IntN(len(spdyPingFrame))
		wrap := func(payload []byte) []byte { return websocketFrame(binaryOpcode, isMasked, payload) }
		pings := slices.Concat(websocketFrame(pingOpcode, isMasked, nil), websocketFrame(pongOpcode, isMasked, []byte("beat")))
		for name, test := range map[string]struct {
			header       http.Header
			quiet, noisy []byte
		}{
			"SPDY":      {overSPDY, spdyPingFrame, spdyData(data)},
			"WebSocket": {overWebSocket, pings, wrap(data)},
			"a tunnel":  {tunnelled, slices.Concat(wrap(spdyPingFrame[:cut]), pings, wrap(spdyPingFrame[cut:])), wrap(spdyData(data))},
		} {
			if at := lastActivity(test.header, slices.Concat(test.quiet, test.quiet)); at != 0 {
				t.Fatalf("%s: pings count as activity at byte %d", name, at)
			}
			want := len(test.quiet) + len(test.noisy)
			if at := lastActivity(test.header, slices.Concat(test.quiet, test.noisy, test.quiet, test.quiet)); at != want {
				t.Fatalf("%s: with %d bytes of data the last activity is at byte %d, want %d", name, len(data), at, want)
			}
		}
	}
}

// Whatever is sent is read to its end, or the session would stall.
func FuzzWatchActivity(f *testing.F) {
	f.Add(spdyPingFrame)
	f.Add(websocketFrame(binaryOpcode, true, spdyData([]byte("a"))))
	f.Add([]byte{0x89, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 2, 3, 4, 5})
	f.Fuzz(func(t *testing.T, sent []byte) {
		for _, header := range []http.Header{overSPDY, overWebSocket, tunnelled} {
			frames := bufio.NewReader(bytes.NewReader(sent))
			watchActivity(header, frames, func() {})
			if _, err := frames.ReadByte(); err == nil {
				t.Errorf("%v: it has stopped early", header)
			}
		}
	})
}

func TestASealHoldsOnlyForWhatItWasMadeFor(t *testing.T) {
	identity := &endpoint.Identity{Data: map[string][]byte{}}
	notary := Notary{func() *endpoint.Identity { return identity }}
	spec := workload.ExecRequestSpec{RequestSpec: workload.RequestSpec{TokenHash: "hash"}, User: "maria"}
	if notary.isSealed("a", "default", spec) {
		t.Error("without a key, no seal at all is good")
	}
	ensureSealKey(identity.Data)
	spec.Seal = notary.Seal("a", "default", spec)
	otherUser, otherToken := spec, spec
	otherUser.User, otherToken.TokenHash = "omar", "other"
	got := []bool{
		notary.isSealed("a", "default", spec), notary.isSealed("b", "default", spec), notary.isSealed("a", "other", spec),
		notary.isSealed("a", "default", otherUser), notary.isSealed("a", "default", otherToken),
	}
	if want := []bool{true, false, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachRightOpensOnlyItsOwnSubjects(t *testing.T) {
	for subject, needs := range map[relay.Subject]string{
		relay.Session: "execrequests", relay.PodLogs: "logrequests", relay.KeptLogs: "logrequests", relay.Logs: "logrequests", relay.Collection: "none",
	} {
		for _, resource := range requestResources {
			ticket := &ticket{key: requestKey{resource: resource}}
			ticket.spec.Job = &workload.JobReference{}
			if got := slices.Contains(ticket.subjects(true), subject); got != (resource.Resource == needs) {
				t.Errorf("%s for %s: got %t", resource.Resource, subject, got)
			}
		}
	}
}

func TestALongCommandIsRecordedInPart(t *testing.T) {
	for _, command := range [][]string{{"sh", "-c", strings.Repeat("é", 5000)}, make([]string, 5000)} {
		if got := strings.Join(shortened(command), " "); len(got) > maxRecordedCommand+len("…") || !strings.HasSuffix(got, "…") {
			t.Errorf("%d bytes are kept, which end in %q", len(got), got[len(got)-5:])
		}
	}
}
