package admission

import "testing"

func TestEnsureToken(t *testing.T) {
	for token, kept := range map[string]bool{"": false, "short": false, "not/valid/in/a/path": false, "ABCDEFGHIJKLMNOP": true} {
		data := map[string][]byte{tokenKey: []byte(token)}
		ensureToken(data)
		if got := data[tokenKey]; !validToken.Match(got) || (string(got) == token) != kept {
			t.Errorf("%q became %q", token, got)
		}
	}
}
