package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
)

// subjectFlags name users and groups.
type subjectFlags struct{ users, groups []string }

// addFlags takes what is said of a user, such as "may bind".
func (f *subjectFlags) addFlags(flags *pflag.FlagSet, predicate string) {
	// As in "kubectl create rolebinding", --user hides the connection flag of that name.
	flags.StringArrayVar(&f.users, "user", nil, fmt.Sprintf("A user who %s. Repeat it for several", predicate))
	flags.StringArrayVar(&f.groups, "group", nil, fmt.Sprintf("A group of which each member %s. Repeat it for several", predicate))
}

func (f *subjectFlags) parse(t terminal) (subjects []rbacv1.Subject, err error) {
	for _, name := range f.users {
		subjects = append(subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: name})
	}
	for _, name := range f.groups {
		subjects = append(subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name})
	}
	for _, subject := range subjects {
		switch {
		case strings.TrimSpace(subject.Name) == "":
			return nil, fmt.Errorf("--%s needs a name", strings.ToLower(subject.Kind))
		case strings.Contains(subject.Name, ","):
			t.warn("%q is taken as one name. Repeat --%s to give several.", subject.Name, strings.ToLower(subject.Kind))
		}
	}
	return subjects, nil
}

// withSubjects adds those that a binding lacks.
func withSubjects(bound, subjects []rbacv1.Subject) []rbacv1.Subject {
	for _, subject := range subjects {
		if !slices.Contains(bound, subject) {
			bound = append(bound, subject)
		}
	}
	return bound
}
