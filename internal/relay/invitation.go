package relay

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// InvitationLabel marks the Secrets that hold an Invitation.
const InvitationLabel = workload.KeyPrefix + "invitation"

const (
	urlKey        = "url"
	caKey         = "ca.crt"
	tokenKey      = "token"
	subjectKey    = "subject"
	assignmentKey = "assignment"
)

// Invitation asks a syncer to connect to the hub, and bounds what the tenant may have of it there.
// It travels as a Secret in the target's namespace, which no other syncer can read.
type Invitation struct {
	Pass
	Subject    Subject
	Assignment string
}

// Secret wraps the invitation.
func (i Invitation) Secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{InvitationLabel: "true"}},
		Data: map[string][]byte{
			urlKey: []byte(i.URL), caKey: i.CABundle, tokenKey: []byte(i.Token),
			subjectKey: []byte(i.Subject), assignmentKey: []byte(i.Assignment),
		},
	}
}

// InvitationIn unwraps one.
func InvitationIn(secret *corev1.Secret) Invitation {
	data := secret.Data
	return Invitation{
		Pass:       Pass{URL: string(data[urlKey]), CABundle: data[caKey], Token: string(data[tokenKey])},
		Subject:    Subject(data[subjectKey]),
		Assignment: string(data[assignmentKey]),
	}
}
