package broker

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/endpoint"
)

// sealKey, in the endpoint's Secret, holds the key that the replicas share.
const sealKey = "seal.key"

func ensureSealKey(data map[string][]byte) {
	if len(data[sealKey]) == 0 {
		data[sealKey] = []byte(rand.Text())
	}
}

// Notary seals the user's name in an ExecRequest. Only the webhook learns that name, and it fails open and runs on any
// replica. The seal shows the leader that the name is the webhook's word, and not the creator's own.
type Notary struct{ identity func() *endpoint.Identity }

// Seal returns "" until this replica has the key.
func (n Notary) Seal(workspace, namespace string, spec workload.ExecRequestSpec) string {
	identity := n.identity()
	if identity == nil || len(identity.Data[sealKey]) == 0 {
		return ""
	}
	// With the token's hash in it, a seal is of no use to whoever reads it.
	mac := hmac.New(sha256.New, identity.Data[sealKey])
	mac.Write([]byte(strings.Join([]string{workspace, namespace, spec.TokenHash, spec.User}, "\x00")))
	return hex.EncodeToString(mac.Sum(nil))
}

func (n Notary) isSealed(workspace, namespace string, spec workload.ExecRequestSpec) bool {
	return spec.Seal != "" && hmac.Equal([]byte(spec.Seal), []byte(n.Seal(workspace, namespace, spec)))
}
