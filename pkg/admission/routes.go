package admission

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"regexp"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/jobferry/jobferry/internal/endpoint"
)

const (
	mutatePath   = "mutate"
	validatePath = "validate"

	// tokenKey, in the Secret, holds the secret part of the webhooks' URLs. kcp presents no client
	// certificate, and the warnings would tell anyone who can connect which Secrets a workspace has.
	tokenKey = "token"
)

var validToken = regexp.MustCompile(`^[A-Za-z0-9]{16,}$`)

func ensureToken(data map[string][]byte) {
	if !validToken.Match(data[tokenKey]) {
		data[tokenKey] = []byte(rand.Text())
	}
}

func routes(server *endpoint.Server, reviewer *reviewer) http.Handler {
	mux := http.NewServeMux()
	for path, review := range map[string]admission.HandlerFunc{mutatePath: reviewer.mutate, validatePath: reviewer.validate} {
		// A recovered panic would refuse the job. A dropped connection fails open.
		webhook := &admission.Webhook{Handler: review, RecoverPanic: new(false)}
		mux.HandleFunc("POST /{token}/"+path, func(w http.ResponseWriter, r *http.Request) {
			// There is an identity, or the handshake would have failed.
			token := server.Identity().Data[tokenKey]
			if !validToken.Match(token) || subtle.ConstantTimeCompare([]byte(r.PathValue("token")), token) != 1 {
				http.NotFound(w, r)
				return
			}
			webhook.ServeHTTP(w, r)
		})
	}
	return mux
}
