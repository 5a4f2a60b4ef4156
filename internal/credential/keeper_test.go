package credential

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func TestRenewable(t *testing.T) {
	for name, test := range map[string]struct {
		config rest.Config
		want   bool
	}{
		"an expiring token":               {rest.Config{BearerToken: hourToken("ns:hub", 1000)}, true},
		"one issued after a revocation":   {rest.Config{BearerToken: hourToken("ns:hub-2", 1000)}, true},
		"one of another namespace":        {rest.Config{BearerToken: hourToken("other:hub", 1000)}, false},
		"one that another program writes": {rest.Config{BearerToken: hourToken("ns:hub", 1000), BearerTokenFile: "token"}, false},
		"one that never expires":          {rest.Config{BearerToken: withClaims(`{"sub": "system:serviceaccount:ns:hub"}`)}, false},
		"no token":                        {rest.Config{}, false},
	} {
		if got := Renewable(&test.config, "ns"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

// issuer stands for a kcp that accepts one token, and answers a request for the next with another.
func issuer(t *testing.T, accepted, next string, refusal int) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parsed, _ := parse(accepted)
		path := "/api/v1/namespaces/ns/serviceaccounts/" + parsed.account.Name + "/token"
		if r.Header.Get("Authorization") != "Bearer "+accepted || r.URL.Path != path {
			w.WriteHeader(refusal)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "status": {"token": %q}}`, next)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRefresh(t *testing.T) {
	const now = 100_000
	expired, due, fresh := hourToken("ns:hub", 1000), hourToken("ns:hub", now-1000), hourToken("ns:hub", now-10)
	reissued, next := hourToken("ns:hub-2", now-5), hourToken("ns:hub", now)
	for name, test := range map[string]struct{ kubeconfig, stored, accepted, want string }{
		"the first start renews at once":              {fresh, "", fresh, next},
		"a restart takes up the stored token":         {expired, fresh, fresh, fresh},
		"a stored token that is due is renewed":       {expired, due, due, next},
		"a new kubeconfig replaces a revoked token":   {reissued, fresh, reissued, next},
		"an old kubeconfig yields to the new account": {due, reissued, reissued, reissued},
	} {
		file := File(filepath.Join(t.TempDir(), "token"))
		if err := os.WriteFile(string(file), []byte(test.stored+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		config := &rest.Config{Host: issuer(t, test.accepted, next, http.StatusUnauthorized), BearerToken: test.kubeconfig}
		keeper, err := Keep(config, Options{Namespace: "ns", Store: file})
		if err != nil {
			t.Fatal(err)
		}
		if err := keeper.Refresh(t.Context(), time.Unix(now, 0)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		stored, err := file.load(t.Context())
		if used := keeper.current.Load().text; used != test.want || stored != test.want {
			t.Errorf("%s: uses %s and stores %s (%v), want %s", name, used, stored, err, test.want)
		}
	}
}

func TestARefusedTokenIsReportedWithTheRemedy(t *testing.T) {
	for refusal, want := range map[int]bool{http.StatusUnauthorized: true, http.StatusForbidden: true, http.StatusBadGateway: false} {
		config := &rest.Config{Host: issuer(t, "another", "", refusal), BearerToken: hourToken("ns:hub", 1000)}
		keeper, err := Keep(config, Options{Namespace: "ns", Store: File(filepath.Join(t.TempDir(), "token")), Remedy: "run init"})
		if err != nil {
			t.Fatal(err)
		}
		if err := keeper.Refresh(t.Context(), time.Unix(1000, 0)); err == nil || strings.Contains(err.Error(), "revoked; run init") != want {
			t.Errorf("after a %d: got %v", refusal, err)
		}
	}
}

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
