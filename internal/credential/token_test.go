package credential

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func withClaims(claims string) string {
	return "header." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

// hourToken returns a token of an account, given as NAMESPACE:NAME, that lasts an hour.
func hourToken(account string, issued int64) string {
	return withClaims(fmt.Sprintf(`{"sub": "system:serviceaccount:%s", "iat": %d, "exp": %d, "kubernetes.io": {"clusterName": "compute"}}`, account, issued, issued+3600))
}

func TestParse(t *testing.T) {
	for name, test := range map[string]struct {
		text     string
		lifetime time.Duration
	}{
		"a token that expires":      {withClaims(`{"sub": "system:serviceaccount:ns:a", "iat": 1000, "exp": 4600}`), time.Hour},
		"one that does not":         {withClaims(`{"sub": "system:serviceaccount:ns:a", "iat": 1000}`), 0},
		"one with no time of issue": {withClaims(`{"sub": "system:serviceaccount:ns:a", "exp": 1000}`), 0},
		"a user's token":            {withClaims(`{"sub": "maria", "iat": 1000, "exp": 4600}`), 0},
		"claims that are not JSON":  {withClaims(`sub`), 0},
		"a static token":            {"secret", 0},
		"none":                      {"", 0},
	} {
		parsed, ok := parse(test.text)
		if ok != (test.lifetime > 0) || parsed.lifetime() != test.lifetime {
			t.Errorf("%s: got %v with the lifetime %s, want %s", name, ok, parsed.lifetime(), test.lifetime)
		}
	}
}

func TestATokenNamesItsWorkspaceAndAccount(t *testing.T) {
	parsed, _ := parse(hourToken("ns:hub", 1000))
	if parsed.workspace != "compute" || parsed.account.String() != "ns/hub" {
		t.Errorf("got the account %s of workspace %q", parsed.account, parsed.workspace)
	}
}

func TestATokenIsDueAfterAQuarterOfItsLife(t *testing.T) {
	issued := time.Unix(1000, 0)
	day := token{issued: issued, expiry: issued.Add(24 * time.Hour)}
	for age, want := range map[time.Duration]bool{-time.Hour: false, 6*time.Hour - time.Second: false, 6 * time.Hour: true, 48 * time.Hour: true} {
		if got := day.due(issued.Add(age)); got != want {
			t.Errorf("at the age of %s: got %v, want %v", age, got, want)
		}
	}
}

func TestTheLaterTokenOfTheSameProgramWins(t *testing.T) {
	issue := func(workspace, namespace, name string, at int64) token {
		return token{workspace: workspace, account: types.NamespacedName{Namespace: namespace, Name: name}, issued: time.Unix(at, 0), expiry: time.Unix(at+10, 0)}
	}
	current := issue("compute", "ns", "hub", 1000)
	current.expiry = time.Unix(9000, 0)
	for name, test := range map[string]struct {
		stored token
		want   bool
	}{
		"a later one that expires sooner":             {issue("compute", "ns", "hub", 2000), true},
		"one of the same second":                      {issue("compute", "ns", "hub", 1000), true},
		"an earlier one":                              {issue("compute", "ns", "hub", 999), false},
		"one issued after a revocation":               {issue("compute", "ns", "hub-2", 2000), true},
		"one that may be revoked, of the same second": {issue("compute", "ns", "hub-2", 1000), false},
		"another program's":                           {issue("compute", "other", "hub", 2000), false},
		"another compute workspace's":                 {issue("other", "ns", "hub", 2000), false},
	} {
		if got := test.stored.supersedes(current); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"sub": "system:serviceaccount:ns:a", "iat": 1000, "exp": 4600}`)
	f.Fuzz(func(t *testing.T, claims string) {
		for _, text := range []string{claims, withClaims(claims)} {
			if parsed, ok := parse(text); ok && (parsed.lifetime() <= 0 || parsed.text != text) {
				t.Errorf("accepted %+v", parsed)
			}
		}
	})
}
