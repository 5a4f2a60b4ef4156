package broker

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
)

// kubectl pings every five seconds, so a session's bytes never pause. Whether it is idle shows only in its frames.

// watchActivity reads one direction of a session to its end, and calls active for all that is not a ping or a pong.
// The header is the cluster's answer to the upgrade.
func watchActivity(header http.Header, frames *bufio.Reader, active func()) {
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		watchSPDY(frames, active)
		return
	}
	payloads := &websocketPayloads{frames: frames}
	// That is how kubectl forwards ports.
	if strings.HasPrefix(header.Get("Sec-Websocket-Protocol"), "SPDY/") {
		watchSPDY(payloads, active)
		return
	}
	_, _ = io.Copy(activity(active), payloads)
}

// activity is a writer that only tells that it was written to.
type activity func()

func (a activity) Write(data []byte) (int, error) {
	a()
	return len(data), nil
}

// A SPDY frame begins with a flag for control frames, a version and a type, or else with a stream's number. Then come
// a byte of flags and three of length.
const (
	spdyControlBit = 0x80
	spdyPing       = 6
)

func watchSPDY(frames io.Reader, active func()) {
	var header [8]byte
	buffer := make([]byte, 32<<10)
	for {
		if _, err := io.ReadFull(frames, header[:]); err != nil {
			return
		}
		sink := activity(active)
		if header[0]&spdyControlBit != 0 && binary.BigEndian.Uint16(header[2:]) == spdyPing {
			sink = func() {}
		}
		sink()
		length := binary.BigEndian.Uint32(header[4:]) & (1<<24 - 1)
		// The next header reports a failure.
		_, _ = io.CopyBuffer(sink, io.LimitReader(frames, int64(length)), buffer)
	}
}

// A WebSocket frame begins with a byte that ends in its opcode, and a byte with a flag for a mask and a length. Two
// values of that say that the length follows, in two bytes or in eight. Then comes the mask.
const (
	websocketControlBit = 0x08
	websocketMaskBit    = 0x80
	websocketMediumSize = 126
	websocketLargeSize  = 127
)

// websocketPayloads reads what the data frames carry, and passes over the control frames.
type websocketPayloads struct {
	frames *bufio.Reader
	// left and done count the bytes of the present frame.
	left, done uint64
	mask       [4]byte
}

func (p *websocketPayloads) Read(into []byte) (int, error) {
	for p.left == 0 {
		if err := p.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := p.frames.Read(into[:min(uint64(len(into)), p.left)])
	for i := range n {
		into[i] ^= p.mask[(p.done+uint64(i))%4]
	}
	p.left -= uint64(n)
	p.done += uint64(n)
	return n, err
}

func (p *websocketPayloads) nextFrame() error {
	var header [2]byte
	if _, err := io.ReadFull(p.frames, header[:]); err != nil {
		return err
	}
	// The length is put at the end of eight bytes, however many it takes.
	length := [8]byte{7: header[1] &^ websocketMaskBit}
	var longLength, mask []byte
	switch length[7] {
	case websocketMediumSize:
		longLength = length[6:]
	case websocketLargeSize:
		longLength = length[:]
	}
	p.mask = [4]byte{}
	if header[1]&websocketMaskBit != 0 {
		mask = p.mask[:]
	}
	for _, field := range [][]byte{longLength, mask} {
		if _, err := io.ReadFull(p.frames, field); err != nil {
			return err
		}
	}
	p.left, p.done = binary.BigEndian.Uint64(length[:]), 0
	if header[0]&websocketControlBit == 0 {
		return nil
	}
	// A control frame is short, or the connection is about to be closed for it.
	_, err := p.frames.Discard(int(min(p.left, websocketMediumSize)))
	p.left = 0
	return err
}
