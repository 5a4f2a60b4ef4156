// Package upgrade holds the e2e tests that install the last release and upgrade it to this checkout.
// They swap the sandbox's programs, so they have a sandbox of their own and none runs in parallel.
package upgrade

import (
	"os"
	"testing"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
