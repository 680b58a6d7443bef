package cloud

import (
	"context"
	"errors"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rackd/rackd/internal/rack"
)

// AWSProbes ask whether something would work. None of them changes anything.
type AWSProbes interface {
	// Identity is the ARN that rackd acts as. It assumes the rack's role afresh, if there is one.
	Identity(ctx context.Context) (string, error)
	// Try makes a read or a dry run that needs the IAM action, and returns nil if AWS allows it.
	// If there is no such call, or nothing to make it on, the error is an Untried.
	Try(ctx context.Context, action string, on Samples) error

	// Subnets describes the subnets, in the order given. It fails with NotFound, naming those that do not exist.
	Subnets(ctx context.Context, ids []string) ([]rack.Subnet, error)
	// DiscoverySubnets and DiscoverySecurityGroups list the ids of those with the cluster's discovery tag.
	DiscoverySubnets(ctx context.Context) ([]string, error)
	DiscoverySecurityGroups(ctx context.Context) ([]string, error)

	// RoleARN finds an IAM role by its name.
	RoleARN(ctx context.Context, name string) (string, error)
	// AccessEntryType is the type of the principal's access entry in the cluster, such as EC2_LINUX.
	AccessEntryType(ctx context.Context, principalARN string) (string, error)
}

// KubeProbes ask whether something would work. None of them changes anything.
type KubeProbes interface {
	// Allowed asks the API server whether it would authorise the request for rackd.
	Allowed(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error)
}

const codeUndecided = "EvaluationError"

// Undecided reports whether the API server took an access review, and its authorisers could not decide it.
func Undecided(err error) bool {
	failure, isCall := errors.AsType[*Error](err)
	return isCall && failure.Code == codeUndecided
}

func (k *kube) Allowed(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
	const op = "review access"
	version := authorizationv1.SchemeGroupVersion.String()
	var answer authorizationv1.SelfSubjectAccessReview
	err := k.do(ctx, kubeCall{
		op: op, verb: http.MethodPost, path: kubePath{apiVersion: version, resource: "selfsubjectaccessreviews"},
		query: map[string]string{"limit": ""}, // like a list, it is sent to the collection, with no name
		body: authorizationv1.SelfSubjectAccessReview{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "SelfSubjectAccessReview"},
			Spec:     authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request},
		},
	}, &answer)
	if status := answer.Status; err == nil && !status.Allowed && !status.Denied && status.EvaluationError != "" {
		err = &Error{Fault: Refused, Op: op, Code: codeUndecided, Message: status.EvaluationError}
	}
	return answer.Status.Allowed, err
}
