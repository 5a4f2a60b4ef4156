package relay

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// maxMessage leaves a query room to resume about 30,000 containers.
	maxMessage = 4 << 20

	flushInterval = 100 * time.Millisecond
)

// Signs of life keep load balancers from closing a quiet stream, and show when one is dead.
const (
	HeartbeatInterval = 10 * time.Second
	SilenceLimit      = 45 * time.Second
)

// Stream carries messages, one line of JSON each. Any goroutine may send or close, and one may receive.
type Stream struct {
	connection io.ReadWriteCloser
	in         *bufio.Scanner

	mu  sync.Mutex
	out *bufio.Writer
}

// NewStream takes over a connection.
func NewStream(connection io.ReadWriteCloser) *Stream {
	in := bufio.NewScanner(connection)
	in.Buffer(nil, maxMessage)
	return &Stream{connection: connection, in: in, out: bufio.NewWriterSize(connection, 32<<10)}
}

// Send queues a Query or a Frame. It blocks while the other side does not read.
func (s *Stream) Send(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.NewEncoder(s.out).Encode(message)
}

// Flush writes what is queued.
func (s *Stream) Flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

// SendNow is Send and Flush.
func (s *Stream) SendNow(message any) error {
	return cmp.Or(s.Send(message), s.Flush())
}

// KeepFlowing flushes and sends signs of life, until the context ends or the stream breaks.
func (s *Stream) KeepFlowing(ctx context.Context) {
	flush, heartbeat := time.Tick(flushInterval), time.Tick(HeartbeatInterval)
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-flush:
			err = s.Flush()
		case <-heartbeat:
			err = s.Send(Frame{})
		}
	}
}

// Receive reads the next message. It closes a stream that stays silent for too long.
func (s *Stream) Receive(message any) error {
	silence := time.AfterFunc(SilenceLimit, s.Close)
	received := s.in.Scan()
	switch inTime := silence.Stop(); {
	case received:
		return json.Unmarshal(s.in.Bytes(), message)
	case !inTime:
		return fmt.Errorf("nothing came for %s", SilenceLimit)
	}
	return cmp.Or(s.in.Err(), io.ErrUnexpectedEOF)
}

// AwaitHangUp takes the place of Receive when no more messages are due, and returns once the stream is closed.
func (s *Stream) AwaitHangUp() {
	// An error is a hang-up too.
	_, _ = io.Copy(io.Discard, s.connection)
}

// Close drops what is not flushed. The other side sees a failure as a stream without an End.
func (s *Stream) Close() { _ = s.connection.Close() }
