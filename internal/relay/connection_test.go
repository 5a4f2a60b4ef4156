package relay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// answering is a connection whose other side has said all that it will.
type answering struct{ io.Reader }

func (answering) Write(data []byte) (int, error) { return len(data), nil }
func (answering) Close() error                   { return nil }

func TestGreet(t *testing.T) {
	for answer, want := range map[string]string{
		"{}\n" + `{"opened":{"container":"main"}}` + "\nraw":  "main, then raw",
		`{"end":{"error":"no such pod","status":404}}` + "\n": "404 no such pod",
		`{"end":{"error":"the syncer does not know"}}` + "\n": "502 the syncer does not know",
		`{"opened":`:                       "0 the connection broke off: EOF",
		strings.Repeat(" ", 2*maxGreeting): "0 the first message is longer than 1048576 bytes",
	} {
		connection := answering{strings.NewReader(answer)}
		opened, err := Greet(connection, Order{})
		got := fmt.Sprint(StatusOf(err), " ", err)
		if err == nil {
			rest, _ := io.ReadAll(connection)
			got = fmt.Sprintf("%s, then %s", opened.Container, rest)
		}
		if got != want {
			t.Errorf("%.40q: got %q, want %q", answer, got, want)
		}
	}
}

func FuzzHear(f *testing.F) {
	f.Add([]byte(`{"action":"exec","pod":"a","options":{"command":["id"]},"header":{"Upgrade":["websocket"]}}` + "\nrest"))
	f.Add([]byte("\n\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		connection := answering{bytes.NewReader(sent)}
		var request SessionRequest
		if Hear(connection, &request) != nil {
			return
		}
		_, want, _ := bytes.Cut(sent, []byte("\n"))
		if rest, _ := io.ReadAll(connection); !bytes.Equal(rest, want) {
			t.Errorf("%q is left, want %q", rest, want)
		}
		if request.Validate() == nil && strings.ContainsAny(request.Pod+request.Options.Container+request.Action, "/?%") {
			t.Errorf("%+v could lead to another path", request)
		}
	})
}

func TestASessionRequestIsChecked(t *testing.T) {
	upgrade, command := http.Header{"Upgrade": {"websocket"}}, corev1.PodExecOptions{Command: []string{"id"}}
	for want, request := range map[string]SessionRequest{
		"<nil>":                {Action: Exec, Pod: "a", Options: command, Header: upgrade},
		`and not "proxy"`:      {Action: "proxy", Pod: "a", Header: upgrade},
		"cannot name a pod":    {Action: Attach, Pod: "../b", Header: upgrade},
		"needs a command":      {Action: Exec, Pod: "a", Header: upgrade},
		"upgrades its connect": {Action: PortForward, Pod: "a"},
	} {
		if got := fmt.Sprint(request.Validate()); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyTheUpgradesHeadersTravel(t *testing.T) {
	got := UpgradeHeaders(http.Header{
		"Upgrade": {"websocket"}, "Authorization": {"Bearer secret"}, "Impersonate-User": {"admin"}, "Sec-Websocket-Extensions": {"permessage-deflate"},
		"Sec-Websocket-Protocol": {"v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.c2VjcmV0"},
	})
	if diff := cmp.Diff(http.Header{"Upgrade": {"websocket"}, "Sec-Websocket-Protocol": {"v5.channel.k8s.io"}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func socketPair(t *testing.T) (near, far net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		near, err = net.Dial("tcp", listener.Addr().String())
	}
	if err == nil {
		far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(listener.Close(), near.Close(), far.Close()) })
	return near, far
}

// A client pings until it has read all, and so also after the server is done.
func TestSpliceDeliversTheEndOfADownloadToASlowReader(t *testing.T) {
	client, towardsClient := socketPair(t)
	towardsServer, server := socketPair(t)
	go Splice(t.Context(), towardsClient, towardsServer, nil)
	const size = 4 << 20
	go func() {
		_, _ = server.Write(make([]byte, size))
		_ = server.(*net.TCPConn).CloseWrite()
	}()

	var received int64
	for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
		var n int64
		n, err = io.CopyN(io.Discard, client, 64<<10)
		received += n
		_, _ = client.Write([]byte("ping"))
	}
	if received != size {
		t.Errorf("%d of %d bytes have come", received, size)
	}
}
