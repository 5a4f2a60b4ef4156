// Package e2e tests jobferry's programs against real servers. See docs/development.md.
package e2e

import (
	"os"
	"testing"

	"github.com/jobferry/jobferry/test/e2e/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
