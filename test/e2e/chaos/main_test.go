// Package chaos holds the e2e tests that break kcp itself, and so need a sandbox of their own.
// None of them runs in parallel.
package chaos

import (
	"os"
	"testing"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
