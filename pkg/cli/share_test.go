package cli

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
)

func TestShareCommandFor(t *testing.T) {
	const account = "system:serviceaccount:ci:deployer"
	for _, test := range []struct {
		user   string
		home   []string
		recent bool
		want   string
	}{
		{"maria", nil, false, "--user maria"},
		{"Maria O'Neil", nil, true, `--user 'Maria O'\''Neil'`},
		{"system:serviceaccounts-admin", []string{"team"}, true, "--user system:serviceaccounts-admin"},
		{account, []string{"team"}, true, "--user system:kcp:serviceaccount:team:ci:deployer"},
		{account, []string{"team"}, false, "--group system:authenticated"},
		{account, nil, true, "--group system:authenticated"},
	} {
		user := authenticationv1.UserInfo{Username: test.user, Extra: map[string]authenticationv1.ExtraValue{"authentication.kcp.io/cluster-name": test.home}}
		if got, _, _ := strings.Cut(shareCommandFor(user, test.recent), "\n"); got != plugin+" share "+test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
