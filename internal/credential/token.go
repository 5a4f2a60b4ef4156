package credential

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// token is a ServiceAccount's token that expires.
type token struct {
	text string
	// workspace is the logical cluster that the account is in.
	workspace      string
	account        types.NamespacedName
	issued, expiry time.Time
}

// parse reads a token's claims, which only kcp can verify. It reports false for any other credential.
func parse(text string) (token, bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return token{}, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	var claims struct {
		Subject string `json:"sub"`
		Issued  uint32 `json:"iat"`
		Expiry  uint32 `json:"exp"`
		Private struct {
			Workspace string `json:"clusterName"`
		} `json:"kubernetes.io"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Issued == 0 || claims.Expiry <= claims.Issued {
		return token{}, false
	}
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil {
		return token{}, false
	}
	return token{
		text:      text,
		workspace: claims.Private.Workspace,
		account:   types.NamespacedName{Namespace: namespace, Name: name},
		issued:    time.Unix(int64(claims.Issued), 0),
		expiry:    time.Unix(int64(claims.Expiry), 0),
	}, true
}

func (t token) lifetime() time.Duration { return t.expiry.Sub(t.issued) }

// due reports whether to renew the token. Doing so early leaves most of its life to outlast an outage.
func (t token) due(now time.Time) bool { return now.Sub(t.issued) >= t.lifetime()/4 }

// supersedes goes by the time of issue, not of expiry: after a revocation only the later token works,
// and its account has another name.
func (t token) supersedes(other token) bool {
	sameProgram := t.workspace == other.workspace && t.account.Namespace == other.account.Namespace
	return sameProgram && (t.issued.After(other.issued) || t.issued.Equal(other.issued) && t.account == other.account)
}
