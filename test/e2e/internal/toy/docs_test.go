package toy

import (
	"os"
	"strings"
	"testing"
)

func TestTheDocsShowTheJobKindThatIsTested(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/declaring-kinds.md")
	if err != nil || !strings.Contains(string(page), JobKind) {
		t.Errorf("docs/declaring-kinds.md does not have jobkind.yaml: %v", err)
	}
}
