package history

import (
	"errors"
	"time"

	"github.com/prometheus/common/model"
)

// Duration is a flag that takes days and weeks too, as in 7d or 1d12h.
type Duration time.Duration

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := model.ParseDuration(text)
	if err != nil {
		return errors.New("write whole numbers of w, d, h, m or s, such as 7d or 1d12h")
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return model.Duration(*d).String()
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }
