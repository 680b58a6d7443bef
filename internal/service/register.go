package service

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/store"
)

var (
	rackName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	regionName  = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]{2,16}){1,2}-\d{1,2}$`)
	clusterName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`)
)

// Registration is a request to adopt a cluster, as typed.
type Registration struct {
	Name       string
	Region     string
	Version    string
	Cluster    string // empty: the same as Name
	RoleARN    string
	ExternalID string
	Params     map[string]string
}

// Adoption is a newly registered rack.
type Adoption struct {
	Rack     rack.Rack
	Drift    rack.Drift // where the cluster differs from the stored values
	Warnings []rack.Finding
}

// Register adopts a cluster as a rack. It reads the cluster, and writes nothing to it.
func (s *Service) Register(ctx context.Context, c Caller, reg Registration) (_ Adoption, err error) {
	write := Write{Action: rack.ActionRackRegister, Rack: strings.TrimSpace(reg.Name)}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	r, invalid := reg.rack()
	if err := cmp.Or(c.Require(rack.Admin), invalid); err != nil {
		return Adoption{}, err
	}
	if !c.Racks.Match(r.Name) {
		return Adoption{}, rack.Errorf(rack.CodeForbidden, "token %q may register only racks named like %s", c.Name, strings.Join(c.Racks, ", "))
	}
	arn, err := s.unclaimedCluster(ctx, c, r)
	if err != nil {
		return Adoption{}, err
	}
	cluster, err := s.observe(ctx, r.Access, plan.AdoptScope)
	if err != nil {
		return Adoption{}, deniedAsProblem(err)
	}
	var adoption Adoption
	if r.Values, adoption.Warnings, err = plan.Adopt(r, reg.Params, cluster); err != nil {
		return Adoption{}, err
	}
	if plan.DriftScope(r).Queue { // reading it needs permissions that other racks can do without
		queue, err := s.observe(ctx, r.Access, rack.Scope{Queue: true})
		if err != nil {
			return Adoption{}, deniedAsProblem(err)
		}
		cluster.Queue = queue.Queue
	}
	adoption.Drift = plan.Drift(r, cluster)
	r.ClusterARN, r.Owner = arn, rack.OwnerRackd
	r.LastCheck = new(checkOf(adoption.Drift))
	r.SystemZones = plan.SystemZones(r, cluster)

	detail := fmt.Sprintf("cluster %s, version %s, role_arn %q", arn, r.Version, r.RoleARN)
	adoption.Rack, err = s.store.CreateRack(ctx, r, write.accepted(c, detail))
	return adoption, err
}

func (reg Registration) rack() (rack.Rack, error) {
	name := strings.TrimSpace(reg.Name)
	r := rack.Rack{
		Name: name, MaxNodeIncrease: rack.DefaultMaxNodeIncrease,
		Access: rack.Access{
			Region: fold(reg.Region), Cluster: cmp.Or(strings.TrimSpace(reg.Cluster), name),
			RoleARN: strings.TrimSpace(reg.RoleARN), ExternalID: strings.TrimSpace(reg.ExternalID),
		},
	}
	var wrong problems
	if !rackName.MatchString(name) {
		wrong.add("name", "must be 1 to 63 lower-case letters, digits and inner hyphens, such as my-rack, not %.70q", name)
	}
	if !regionName.MatchString(r.Region) {
		wrong.add("region", "must be an AWS region such as us-east-2, not %.40q", reg.Region)
	}
	var err error
	if r.Version, err = rack.ParseVersion(reg.Version); err != nil {
		wrong = append(wrong, refusalIn(err).Problems...)
	}
	if r.Cluster != name && !clusterName.MatchString(r.Cluster) {
		wrong.add("cluster", "must be an EKS cluster's name (not its ARN): 1 to 100 letters, digits, hyphens and underscores")
	}
	wrong.addRole(r.Access)
	wrong.addTyped(reg.Params)
	return r, wrong.err()
}

// unclaimedCluster finds the ARN of a new rack's cluster, and refuses a name or a cluster that is
// taken. The database enforces both; checking here avoids reading the whole cluster.
func (s *Service) unclaimedCluster(ctx context.Context, c Caller, r rack.Rack) (string, error) {
	if _, err := s.store.Rack(ctx, r.Name); rack.CodeOf(err) != rack.CodeNotFound {
		return "", cmp.Or(err, store.NameTaken(r.Name))
	}
	arn, err := s.clusterARN(ctx, r.Access)
	if err != nil {
		return "", err
	}
	owner, taken, err := s.store.RackOfCluster(ctx, arn)
	switch {
	case !taken:
		return arn, err
	case c.Racks.Match(owner.Name):
		return "", rack.Errorf(rack.CodeConflict, "cluster %q already belongs to rack %q", r.Cluster, owner.Name)
	}
	return "", store.ClusterTaken(r.Cluster)
}
