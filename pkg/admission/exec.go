package admission

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
)

var execRequests = workload.GroupVersion.WithResource("execrequests")

// maxUser is the most that an ExecRequest's schema takes.
const maxUser = 512

// sealExecRequest writes the creator's name into a new request, over whatever that has put there.
func (r *reviewer) sealExecRequest(ctx context.Context, request admission.Request) admission.Response {
	received, _, err := decodeObjects(request)
	if err != nil {
		return failOpen(ctx, err)
	}
	if r.notary == nil {
		return admission.Allowed("")
	}
	user := request.UserInfo.Username
	spec := workload.ExecRequestSpec{User: strings.ToValidUTF8(user[:min(len(user), maxUser)], "")}
	spec.TokenHash, _, _ = unstructured.NestedString(received.Object, "spec", "tokenHash")

	sealed := received.DeepCopy()
	fields := tree.Ensure(sealed.Object, "spec")
	fields["user"], fields["seal"] = spec.User, r.notary.Seal(kcp.KeyOf(received).Workspace, request.Namespace, spec)
	return patchResponse(ctx, request, received, sealed)
}
