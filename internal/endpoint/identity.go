package endpoint

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's keys, besides tls.crt and tls.key.
const (
	// caBundleKey holds the unexpired authorities, newest first.
	caBundleKey = "ca.crt"
	// caKeyKey holds the key of the newest.
	caKeyKey = "ca.key"
)

const (
	year = 365 * 24 * time.Hour

	caLifetime      = 10 * year
	caRenewal       = 2 * year
	servingLifetime = year
	servingRenewal  = year / 3
	// caSettling is how long a new authority is only trusted, and does not sign, so that every client
	// has it by the time a replica serves a certificate of its.
	caSettling = time.Hour
	clockSkew  = time.Hour
)

// Identity is what the replicas share through a Secret.
type Identity struct {
	// CABundle is what clients must trust, as PEM.
	CABundle []byte
	// Data is the whole content of the Secret.
	Data map[string][]byte

	serving tls.Certificate
}

func loadIdentity(data map[string][]byte) (*Identity, error) {
	serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	return &Identity{CABundle: data[caBundleKey], Data: data, serving: serving}, nil
}

// SelfSigned returns a certificate for a server that shares it with no other, and the authority that its clients must trust, as PEM.
func SelfSigned(host string) (tls.Certificate, []byte, error) {
	data, err := renew(nil, host, time.Now())
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	return serving, data[caBundleKey], err
}

// renew returns the Secret's data with whatever is missing, damaged or near its end replaced. Short
// of damage, the new bundle trusts the old certificate and the old bundle the new one.
func renew(old map[string][]byte, host string, now time.Time) (map[string][]byte, error) {
	data := map[string][]byte{}
	maps.Copy(data, old)

	// A bundle that does not parse is replaced.
	authorities, _ := certutil.ParseCertsPEM(data[caBundleKey])
	authorities = slices.DeleteFunc(authorities, func(ca *x509.Certificate) bool { return now.After(ca.NotAfter) })
	ca, err := tls.X509KeyPair(data[caBundleKey], data[caKeyKey])
	if err != nil || !ca.Leaf.IsCA || ca.Leaf.NotAfter.Sub(now) < caRenewal {
		template := &x509.Certificate{
			Subject:  pkix.Name{CommonName: "jobferry hub CA"},
			KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
		}
		if ca, data[caKeyKey], err = issue(template, nil, now, caLifetime); err != nil {
			return nil, err
		}
		authorities = slices.Insert(authorities, 0, ca.Leaf)
	}
	if data[caBundleKey], err = certutil.EncodeCertificates(authorities...); err != nil {
		return nil, err
	}

	settled := now.Sub(ca.Leaf.NotBefore) > clockSkew+caSettling
	if remaining := remainingValidity(data, authorities, host, now); remaining > servingRenewal || remaining > 0 && !settled {
		return data, nil
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "jobferry hub"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	serving, key, err := issue(template, &ca, now, servingLifetime)
	if err != nil {
		return nil, err
	}
	data[corev1.TLSPrivateKeyKey] = key
	data[corev1.TLSCertKey], err = certutil.EncodeCertificates(serving.Leaf)
	return data, err
}

// remainingValidity is zero if a client would not accept the serving certificate now.
func remainingValidity(data map[string][]byte, authorities []*x509.Certificate, host string, now time.Time) time.Duration {
	serving, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return 0
	}
	roots := x509.NewCertPool()
	for _, ca := range authorities {
		roots.AddCert(ca)
	}
	if _, err := serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now}); err != nil {
		return 0
	}
	return serving.Leaf.NotAfter.Sub(now)
}

// issue returns a certificate for a new key, and the key as PEM. Without a signer it is self-signed.
func issue(template *x509.Certificate, signer *tls.Certificate, now time.Time, lifetime time.Duration) (tls.Certificate, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return tls.Certificate{Leaf: leaf, PrivateKey: key}, keyPEM, err
}
