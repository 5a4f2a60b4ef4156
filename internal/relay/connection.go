package relay

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// This file is for the connections that go on in another protocol after their first messages.

// maxGreeting leaves room for any command that a cluster would take in a URL.
const maxGreeting = 1 << 20

// Say writes one message.
func Say[Message any](connection io.Writer, message Message) error {
	return json.NewEncoder(connection).Encode(message)
}

// Hear reads one message, and no byte beyond it. It closes a connection that is silent for too long.
func Hear[Message any](connection io.ReadCloser, message *Message) error {
	silence := time.AfterFunc(SilenceLimit, func() { _ = connection.Close() })
	defer silence.Stop()
	var line []byte
	for next := []byte{0}; next[0] != '\n'; line = append(line, next[0]) {
		if len(line) > maxGreeting {
			return fmt.Errorf("the first message is longer than %d bytes", maxGreeting)
		}
		if _, err := io.ReadFull(connection, next); err != nil {
			return fmt.Errorf("the connection broke off: %w", err)
		}
	}
	return json.Unmarshal(line, message)
}

// Greet sends a first message, and waits until the other side has opened the connection or refused to.
func Greet[Message any](connection io.ReadWriteCloser, message Message) (*Opened, error) {
	if err := Say(connection, message); err != nil {
		return nil, err
	}
	for {
		var frame Frame
		switch err := Hear(connection, &frame); {
		case err != nil:
			return nil, err
		case frame.Opened != nil:
			return frame.Opened, nil
		case frame.End != nil && frame.End.Err() != nil:
			return nil, frame.End.Err()
		}
	}
}

// linger is how long one side may take to read what is left, once the other is done.
const linger = time.Minute

// Splice copies between two connections until both are done or the context ends, and closes them. If there is a watch, it
// gets to read each direction, and must not fall behind.
//
// Closing a connection whose peer still sends, if only pings, would reset it and lose the end of a download. So each
// direction's end is passed on as such, and the other is read on even when it has nowhere to go.
func Splice(ctx context.Context, one, other io.ReadWriteCloser, watch func(*bufio.Reader)) {
	ended := make(chan struct{}, 2)
	carry := func(from io.Reader, to io.WriteCloser) {
		passing := bufio.NewReaderSize(io.TeeReader(from, &forgivingWriter{to: to}), 64<<10)
		if watch != nil {
			watch(passing)
		}
		for err := error(nil); err == nil; {
			_, err = passing.Discard(passing.Size())
		}
		if closeWrite(to) != nil {
			_ = to.Close()
		}
		ended <- struct{}{}
	}
	go carry(one, other)
	go carry(other, one)

	select {
	case <-ended:
		select {
		case <-ended:
		case <-time.After(linger):
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	_ = errors.Join(one.Close(), other.Close())
}

// forgivingWriter drops all that comes after a failed write.
type forgivingWriter struct {
	to  io.Writer
	err error
}

func (w *forgivingWriter) Write(data []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.to.Write(data)
	}
	return len(data), nil
}

func closeWrite(connection io.Writer) error {
	if halves, isSplit := connection.(interface{ CloseWrite() error }); isSplit {
		return halves.CloseWrite()
	}
	return errors.ErrUnsupported
}

// upgradedConn makes the body of an upgraded response a net.Conn, without addresses or deadlines.
type upgradedConn struct{ io.ReadWriteCloser }

func (c upgradedConn) CloseWrite() error              { return closeWrite(c.ReadWriteCloser) }
func (upgradedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (upgradedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (upgradedConn) SetDeadline(time.Time) error      { return nil }
func (upgradedConn) SetReadDeadline(time.Time) error  { return nil }
func (upgradedConn) SetWriteDeadline(time.Time) error { return nil }
