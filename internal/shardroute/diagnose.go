package shardroute

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
)

// The reasons why a shard cannot be used.
const (
	Unreachable          = "Unreachable"
	UntrustedCertificate = "UntrustedCertificate"
	CredentialRefused    = "CredentialRefused"
	NotServing           = "NotServing"
)

// Diagnosis explains a failed request to a shard.
type Diagnosis struct {
	Reason string
	// Cause is the error without the request, and Remedy is whole sentences.
	Cause, Remedy string
}

// Diagnose explains why a request to a shard's endpoint failed.
func Diagnose(endpoint string, err error) Diagnosis {
	d := Diagnosis{Cause: err.Error()}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		d.Cause = failed.Err.Error()
	}
	detour := "--shard-url " + Address(endpoint) + "=https://HOST:PORT"
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	var status apierrors.APIStatus
	switch {
	case wrongName:
		d.Reason = UntrustedCertificate
		d.Remedy = "Give the hub " + detour + " with a name that the certificate has, or add this name to the certificate."
	case untrusted:
		d.Reason = UntrustedCertificate
		d.Remedy = "Give kcp the shard's certificate authority as --root-ca-file, or give it to the hub as --shard-ca-file."
	case Unauthenticated(err):
		d.Reason = CredentialRefused
		d.Remedy = "For a token, give every shard each shard's --service-account-key-file and, before kcp v0.31, --service-account-lookup=false. " +
			"Or give the hub a certificate from the shards' --client-ca-file, with init --hub-certificate."
	case errors.As(err, &status):
		d.Reason = NotServing
		d.Remedy = "If this lasts, check that the shard reaches kcp's cache server, and run init again to restore the hub's rights."
	default:
		d.Reason = Unreachable
		d.Remedy = "If the hub has no route to that address, give it " + detour + "."
	}
	return d
}

// Unauthenticated reports whether a server did not take a request's credential. One that does not know a
// client certificate's authority never asks for the certificate, and refuses the request as anonymous.
func Unauthenticated(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), user.Anonymous)
}

// Address returns an endpoint's URL without its path.
func Address(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	return u.Scheme + "://" + u.Host
}
