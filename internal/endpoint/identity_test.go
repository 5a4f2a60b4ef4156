package endpoint

import (
	"bytes"
	"crypto/x509"
	"maps"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
)

var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func mustRenew(t *testing.T, data map[string][]byte, host string, now time.Time) map[string][]byte {
	t.Helper()
	renewed, err := renew(data, host, now)
	if err != nil {
		t.Fatal(err)
	}
	return renewed
}

// handshake verifies one Secret's certificate with another's bundle, as kcp would.
func handshake(t *testing.T, trusting, serving map[string][]byte, host string, now time.Time) {
	t.Helper()
	id, err := loadIdentity(serving)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusting[caBundleKey])
	if _, err := id.serving.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now}); err != nil {
		t.Fatalf("at %s: %v", now, err)
	}
}

func TestRenewalLeavesNoGap(t *testing.T) {
	const host = "hub.example"
	first := mustRenew(t, map[string][]byte{"other": []byte("kept")}, host, start)
	data, certificates, authorities := first, 0, 0
	for now := start; now.Before(start.Add(20 * year)); now = now.Add(30 * 24 * time.Hour) {
		next := mustRenew(t, data, host, now)
		// A replica or a shard may be one step behind the other.
		handshake(t, data, next, host, now)
		handshake(t, next, data, host, now)
		if !bytes.Equal(data[corev1.TLSCertKey], next[corev1.TLSCertKey]) {
			certificates++
		}
		if !bytes.Equal(data[caKeyKey], next[caKeyKey]) {
			authorities++
		}
		data = next
	}
	bundle, _ := certutil.ParseCertsPEM(data[caBundleKey])
	if certificates < 20 || certificates > 30 || authorities != 2 || len(bundle) != 1 || string(data["other"]) != "kept" {
		t.Errorf("20 years took %d certificates and %d authorities, left %d in the bundle, and another key became %q",
			certificates, authorities, len(bundle), data["other"])
	}
}

func TestNewAuthorityIsTrustedBeforeItSigns(t *testing.T) {
	const host = "127.0.0.1"
	due := start.Add(caLifetime - caRenewal + time.Minute)
	old := mustRenew(t, mustRenew(t, nil, host, start), host, due.Add(-servingLifetime+servingRenewal/2))

	announced := mustRenew(t, old, host, due)
	handshake(t, old, announced, host, due)
	switched := mustRenew(t, announced, host, due.Add(2*caSettling))
	handshake(t, announced, switched, host, due.Add(2*caSettling))
	if bytes.Equal(old[caKeyKey], announced[caKeyKey]) || bytes.Equal(announced[corev1.TLSCertKey], switched[corev1.TLSCertKey]) {
		t.Error("want a new authority first, and then a new certificate")
	}
}

func TestRenewRepairs(t *testing.T) {
	whole := mustRenew(t, nil, "::1", start)
	if again := mustRenew(t, whole, "::1", start.Add(24*time.Hour)); !reflect.DeepEqual(whole, again) {
		t.Error("a Secret in good order was changed")
	}
	for key := range whole {
		damaged := maps.Clone(whole)
		damaged[key] = []byte("not/valid")
		repaired := mustRenew(t, damaged, "::1", start)
		handshake(t, repaired, repaired, "::1", start)
	}

	handshake(t, whole, mustRenew(t, whole, "moved.example", start), "moved.example", start)
	late := start.Add(2 * caLifetime)
	expired := mustRenew(t, whole, "::1", late)
	handshake(t, expired, expired, "::1", late)
}
