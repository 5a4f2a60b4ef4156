package cli

import (
	"bytes"
	"fmt"
	"regexp"
	"sync"

	"github.com/jobferry/jobferry/internal/relay"
)

// terminalControl matches a colour, or else a character with which a log could command a terminal.
// Tabs, line breaks and the carriage returns of progress bars are not among those.
var terminalControl = regexp.MustCompile(`\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]`)

// logPrinter writes the lines of several containers to one output.
type logPrinter struct {
	terminal
	prefix, timestamps bool
	// announce tells of a retry's pod, where one pod was expected and lines have no prefix.
	announce bool
	// escape is for a terminal. Anything else gets the bytes as they are.
	escape bool

	// mu lets the jobs of a sweep share it.
	mu sync.Mutex
	// source is that of the last line, and midLine whether that had no line break.
	source  string
	midLine bool
}

func (p *logPrinter) print(line *relay.Line) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var text []byte
	source := relay.SourceKey(line.Pod, line.Container)
	if source != p.source {
		if p.midLine {
			text, p.midLine = append(text, '\n'), false
		}
		if p.source != "" && p.announce {
			p.note("Continuing with pod %s.", line.Pod)
		}
	}
	if !p.midLine && p.prefix {
		text = fmt.Appendf(text, "[pod/%s] ", source)
	}
	if !p.midLine && p.timestamps {
		text = append(line.Time.AppendFormat(text, relay.TimestampFormat), ' ')
	}
	text = append(text, line.Text...)
	p.source, p.midLine = source, !bytes.HasSuffix(line.Text, []byte("\n"))

	if p.escape {
		text = terminalControl.ReplaceAllFunc(text, func(match []byte) []byte {
			if bytes.HasSuffix(match, []byte("m")) {
				return match
			}
			return fmt.Appendf(nil, `\x%02x`, bytes.Runes(match)[0])
		})
	}
	_, err := p.Out.Write(text)
	return err
}
