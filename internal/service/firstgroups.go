package service

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

const maxSubnets = 48

var subnetID = regexp.MustCompile(`^subnet-[a-z0-9-]{1,40}$`)

// cleanSubnets drops the spaces around ids, and any repeat of one.
func cleanSubnets(typed []string) (ids []string) {
	for _, id := range typed {
		if id = fold(id); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if len(ids) > maxSubnets {
			break
		}
	}
	return ids
}

// addFirstGroups notes what is wrong with the form of a rack's subnets and node role.
func (p *problems) addFirstGroups(r rack.Rack) {
	if len(r.Subnets) > maxSubnets {
		p.add("subnets", "may name at most %d subnets", maxSubnets)
	} else if at := slices.IndexFunc(r.Subnets, func(id string) bool { return !subnetID.MatchString(id) }); at >= 0 {
		p.add("subnets", "must be a list of subnet ids such as subnet-0123456789abcdef0, not %.60q", r.Subnets[at])
	}
	if r.NodeRoleARN != "" && !roleARN.MatchString(r.NodeRoleARN) {
		p.add("node_role_arn", "must be an IAM role's ARN, such as arn:aws:iam::123456789012:role/my-nodes")
	}
}

func hasSystemGroups(r rack.Rack, cluster rack.Cluster) bool {
	return slices.ContainsFunc(plan.Groups(r, cluster), func(g rack.GroupView) bool {
		return g.Kind == rack.RoleSystem && g.Status != rack.GroupDeleting
	})
}

// firstGroupsNeed refuses a rack that lacks what it takes to create system groups from nothing.
func firstGroupsNeed(r rack.Rack, subnets, nodeRole bool) error {
	var wrong problems
	why := fmt.Sprintf("is required, because cluster %s has no system node groups", r.Cluster)
	if subnets {
		wrong.add("subnets", "%s: give the ids of subnets in three zones, or in one with high_availability=false, and a reconcile creates the groups there", why)
	}
	if nodeRole {
		wrong.add("node_role_arn", "%s: give the IAM role for their nodes", why)
	}
	return wrong.err()
}

// readSubnets finds the rack's subnets, and refuses those that its cluster's nodes could not use.
func (s *Service) readSubnets(ctx context.Context, c Caller, r rack.Rack) ([]rack.Subnet, error) {
	if len(r.Subnets) == 0 {
		return nil, nil
	}
	var wrong problems
	subnets, err := readCloud(ctx, s, c, r.Access, func(ctx context.Context, conn cloud.Conn) ([]rack.Subnet, error) {
		info, err := conn.AWS.Cluster(ctx)
		if err != nil {
			return nil, err
		}
		subnets, err := conn.AWS.Subnets(ctx, r.Subnets)
		if cloud.Is(err, cloud.NotFound) {
			wrong.add("subnets", "must exist in %s, in the cluster's account (%v)", r.Region, err)
			return nil, nil
		}
		for _, subnet := range subnets {
			if info.VPC != "" && subnet.VPC != info.VPC {
				wrong.add("subnets", "must be in the cluster's VPC, %s, but %s is in %s", info.VPC, subnet.ID, subnet.VPC)
			}
		}
		return subnets, err
	})
	if err != nil {
		return nil, deniedAsProblem(err)
	}
	return subnets, wrong.err()
}

// checkNodeRole refuses a node role of another account than the cluster's, which EKS would refuse only at the first reconcile.
func checkNodeRole(r rack.Rack) error {
	var wrong problems
	if account := accountOf(r.ClusterARN); r.NodeRoleARN != "" && accountOf(r.NodeRoleARN) != account {
		wrong.add("node_role_arn", "must be a role of the cluster's own account, %s", account)
	}
	return wrong.err()
}

func accountOf(arn string) string {
	const accountField = 4
	if fields := strings.Split(arn, ":"); len(fields) > accountField {
		return fields[accountField]
	}
	return ""
}

func reconcileNext(r rack.Rack) rack.Finding {
	zones := make([]string, len(r.SystemZones))
	for i, place := range r.SystemZones {
		zones[i] = place.Zone
	}
	return rack.Finding{
		Code: "reconcile_next",
		Message: fmt.Sprintf("cluster %s has no system node groups yet: a reconcile creates %s, in %s, and leaves any other group alone",
			r.Cluster, wording.Count(len(zones), "group"), strings.Join(zones, ", ")),
		Remedy: fmt.Sprintf("run rackctl doctor -r %s, and then rackctl reconcile -r %[1]s", r.Name),
	}
}
