package sandbox

import (
	"time"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/client-go/util/keyutil"
)

// Backdate returns a ServiceAccount's token as if kcp had issued it that much earlier. kcp issues none that
// expires within ten minutes, which is too long for a test to wait.
func (k *KCP) Backdate(token string, by time.Duration) (string, error) {
	claims := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser().ParseUnverified(token, claims)
	if err != nil {
		return "", err
	}
	for _, name := range []string{"iat", "nbf", "exp"} {
		if seconds, ok := claims[name].(float64); ok {
			claims[name] = int64(seconds - by.Seconds())
		}
	}
	key, err := keyutil.PrivateKeyFromFile(k.authority.ServiceAccountKeyFile())
	if err != nil {
		return "", err
	}
	return parsed.SignedString(key)
}
