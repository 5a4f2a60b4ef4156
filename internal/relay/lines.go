package relay

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"
)

// maxPiece is the most of one line that is held and sent at once.
const maxPiece = 32 << 10

// TimestampFormat is the kubelet's: RFC 3339 with all nine digits, so that times line up.
const TimestampFormat = "2006-01-02T15:04:05.000000000Z07:00"

// SplitLines takes the timestamp off each line. The pieces of a long line share its time, and a line
// without one, such as a kubelet's own complaint, has the time of the last. The text is good only
// during the call.
func SplitLines(log io.Reader, stamp time.Time, line func(stamp time.Time, text []byte)) error {
	reader := bufio.NewReaderSize(log, maxPiece)
	for continued := false; ; {
		text, err := reader.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !full && !errors.Is(err, io.EOF) {
			// The next read gets this line whole.
			return err
		}
		if prefix, rest, found := bytes.Cut(text, []byte(" ")); found && !continued {
			if parsed, err := time.Parse(time.RFC3339Nano, string(prefix)); err == nil {
				stamp, text = parsed.UTC(), rest
			}
		}
		if len(text) > 0 {
			line(stamp, text)
		}
		if continued = full; errors.Is(err, io.EOF) {
			return nil
		}
	}
}

// Flushing sends a response's header now, and returns a writer that sends each piece of its body at once.
func Flushing(w http.ResponseWriter) io.Writer {
	out := flushingWriter{w}
	// If this fails, so does the next write.
	_, _ = out.Write(nil)
	return out
}

type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data)
	return n, cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush())
}
