package service

import (
	"context"
	"fmt"
	"regexp"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

var (
	roleARN    = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[!-~]{1,576}$`)
	externalID = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
)

// addRole quotes neither field, since the two are easily swapped and one is a secret.
func (p *problems) addRole(access rack.Access) {
	const longestExternalID = 1224
	if access.RoleARN != "" && !roleARN.MatchString(access.RoleARN) {
		p.add("role_arn", "must be an IAM role's ARN, such as arn:aws:iam::123456789012:role/rackd-prod")
	}
	switch {
	case access.ExternalID == "":
	case access.RoleARN == "":
		p.add("external_id", "needs a role_arn to go with")
	case len(access.ExternalID) > longestExternalID || !externalID.MatchString(access.ExternalID):
		p.add("external_id", "must be 2 to %d letters, digits and _ + = , . @ : / -", longestExternalID)
	}
}

func (s *Service) checkSameCluster(ctx context.Context, c Caller, r rack.Rack) error {
	arn, err := s.clusterARN(ctx, c, r.Access)
	if err != nil {
		return err
	}
	owner, found, err := s.store.RackOfCluster(ctx, arn)
	if err != nil || found && owner.ID == r.ID {
		return err
	}
	var wrong problems
	wrong.add("role_arn", "leads to %s, which is not this rack's cluster: give a role in the cluster's own account", arn)
	return wrong.err()
}

func (s *Service) clusterARN(ctx context.Context, c Caller, access rack.Access) (string, error) {
	info, err := readCloud(ctx, s, c, access, func(ctx context.Context, conn cloud.Conn) (cloud.ClusterInfo, error) {
		return conn.AWS.Cluster(ctx)
	})
	if cloud.Is(err, cloud.NotFound) {
		var wrong problems
		wrong.add("cluster", "%q was not found in %s: check its name, its region and the account of the role", access.Cluster, access.Region)
		return "", wrong.err()
	}
	return info.ARN, deniedAsProblem(err)
}

// deniedAsProblem turns a denial of credentials that the request itself gave into a problem with it.
func deniedAsProblem(err error) error {
	if !cloud.Is(err, cloud.Denied) {
		return err
	}
	return rack.Invalid(rack.Problem{
		Param:   "role_arn",
		Message: fmt.Sprintf("access was denied: check role_arn, external_id, and the role's trust policy and permissions (%v)", err),
	})
}
