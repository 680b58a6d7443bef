package service

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/params"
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
	Version    string // empty: found from the cluster
	Cluster    string // empty: the same as Name
	RoleARN    string
	ExternalID string
	Params     map[string]string

	Owner           rack.Owner // empty: found from the cluster
	MaxNodeIncrease *int
	Subnets         []string
	NodeRoleARN     string
	Labels          map[string]string
	Policy          rack.Policy
}

// Adoption is a newly registered rack.
type Adoption struct {
	Rack     rack.Rack
	Drift    rack.Drift // where the cluster differs from the stored values
	Warnings []rack.Finding
}

// Register adopts a cluster as a rack. It reads the cluster, and writes nothing to it.
func (s *Service) Register(ctx context.Context, c Caller, reg Registration) (_ Adoption, err error) {
	c.changing = true
	write := Write{Action: rack.ActionRackRegister, Rack: strings.TrimSpace(reg.Name)}
	defer func() { s.RecordRefusal(ctx, c, write, err) }()
	r, invalid := reg.rack()
	if err := cmp.Or(c.Require(rack.Admin), invalid); err != nil {
		return Adoption{}, err
	}
	if !c.Racks.Match(r.Name) {
		return Adoption{}, rack.Errorf(rack.CodeForbidden, "%s may register only racks named like %s", describe(c.Principal), strings.Join(c.Racks, ", "))
	}
	if r.ClusterARN, err = s.unclaimedCluster(ctx, c, r); err != nil {
		return Adoption{}, err
	}
	cluster, err := s.observe(ctx, c, r.Access, plan.ImportScope)
	if err != nil {
		return Adoption{}, deniedAsProblem(err)
	}
	adoption, err := s.adopt(ctx, c, r, reg.Params, cluster)
	if err != nil {
		return Adoption{}, err
	}
	r = adoption.Rack
	if plan.DriftScope(r).Queue { // reading it needs permissions that other racks can do without
		queue, err := s.observe(ctx, c, r.Access, rack.Scope{Queue: true})
		if err != nil {
			return Adoption{}, deniedAsProblem(err)
		}
		cluster.Queue = queue.Queue
	}
	if adoption.Drift, err = inTurn(ctx, s, c, func() (rack.Drift, error) { return plan.Drift(r, cluster), nil }); err != nil {
		return Adoption{}, err
	}
	r.LastCheck = new(checkOf(adoption.Drift))
	r.SystemZones = plan.SystemZones(r, cluster)

	detail := fmt.Sprintf("cluster %s, version %s, role_arn %q, owner %s, max_node_increase %d", r.ClusterARN, r.Version, r.RoleARN, r.Owner, r.MaxNodeIncrease)
	if len(r.Subnets) > 0 || r.NodeRoleARN != "" {
		detail += fmt.Sprintf(", subnets %v, node_role_arn %q", r.Subnets, r.NodeRoleARN)
	}
	if len(r.Labels) > 0 || r.Policy != (rack.Policy{}) {
		detail += fmt.Sprintf(", policy %s, labels %s", describePolicy(r.Policy), describeLabels(r.Labels))
	}
	unworkable, err := s.PolicyWarnings(ctx, c, r)
	if err != nil {
		return Adoption{}, err
	}
	adoption.Warnings = append(adoption.Warnings, unworkable...)
	adoption.Rack, err = s.store.CreateRack(ctx, r, write.accepted(c, detail))
	return adoption, err
}

// adopt fills in what a registration leaves to the cluster: the owner, the version, the system zones and the values.
func (s *Service) adopt(ctx context.Context, c Caller, r rack.Rack, typed map[string]string, cluster rack.Cluster) (_ Adoption, err error) {
	if r.Owner == "" {
		r.Owner = rack.OwnerRackd
		if cluster.Convox {
			r.Owner = rack.OwnerConvox
		}
	}
	bare := !hasSystemGroups(r, cluster)
	if bare {
		if err := cmp.Or(checkRackdOwns(r), firstGroupsNeed(r, len(r.Subnets) == 0, r.NodeRoleARN == "")); err != nil {
			return Adoption{}, err
		}
	}
	if r.Version, err = versionOf(r, cluster, bare); err != nil {
		return Adoption{}, err
	}
	subnets, err := s.readSubnets(ctx, c, r)
	if err = cmp.Or(err, checkNodeRole(r)); err != nil {
		return Adoption{}, err
	}
	var warnings []rack.Finding
	if bare {
		stated, _ := params.Initial(rack.Settings{Version: r.Version}, typed) // adopting reports the problems
		if r.SystemZones, err = plan.FirstZones(subnets, params.HighAvailability.Of(stated)); err != nil {
			return Adoption{}, err
		}
		warnings = append(warnings, reconcileNext(r))
	}
	return inTurn(ctx, s, c, func() (Adoption, error) {
		settings, found, err := plan.AdoptSettings(r, typed, cluster)
		if err != nil {
			return Adoption{}, err
		}
		r.Settings = settings
		return Adoption{Rack: r, Warnings: slices.Concat(warnings, found, plan.OwnerAdvice(r, cluster))}, nil
	})
}

// checkRackdOwns refuses a cluster with no system groups under Convox, where rackd could never create them.
func checkRackdOwns(r rack.Rack) error {
	var wrong problems
	if r.Owner == rack.OwnerConvox {
		wrong.add("owner", "is convox, but cluster %s has no system node groups: have Convox create them first, or give owner rackd with subnets and node_role_arn", r.Cluster)
	}
	return wrong.err()
}

// versionOf is the version that was given, or else Convox's own. A cluster with no system groups has no limits to
// match, so it gets the newest.
func versionOf(r rack.Rack, cluster rack.Cluster, bare bool) (rack.Version, error) {
	running, unknown := rack.ParseVersion(cluster.ConvoxVersion)
	switch {
	case r.Version != rack.Version{}:
		return r.Version, nil
	case unknown == nil:
		return running, nil
	case bare:
		return params.NewestVersion, nil
	}
	var wrong problems
	wrong.add(rack.VersionParam, "is required, because rackd could not read it from cluster %s: give the one that `convox rack` shows, or %s if Convox did not build the cluster",
		r.Cluster, params.NewestVersion)
	return r.Version, wrong.err()
}

func (reg Registration) rack() (rack.Rack, error) {
	name := strings.TrimSpace(reg.Name)
	r := rack.Rack{
		Name: name, Owner: cleanOwner(reg.Owner), MaxNodeIncrease: *cmp.Or(reg.MaxNodeIncrease, new(rack.DefaultMaxNodeIncrease)),
		Subnets: cleanSubnets(reg.Subnets), NodeRoleARN: strings.TrimSpace(reg.NodeRoleARN), Labels: reg.Labels, Policy: reg.Policy,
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
	if r.Version, err = rack.ParseVersion(reg.Version); err != nil && reg.Version != "" {
		wrong = append(wrong, refusalIn(err).Problems...)
	}
	if r.Cluster != name && !clusterName.MatchString(r.Cluster) {
		wrong.add("cluster", "must be an EKS cluster's name (not its ARN): 1 to 100 letters, digits, hyphens and underscores")
	}
	if reg.Owner != "" {
		wrong.addOwner(r.Owner)
	}
	wrong.addSettings(r)
	wrong.addTyped(reg.Params)
	return r, wrong.err()
}

// unclaimedCluster finds the ARN of a new rack's cluster, and refuses a name or a cluster that is
// taken. The database enforces both; checking here avoids reading the whole cluster.
func (s *Service) unclaimedCluster(ctx context.Context, c Caller, r rack.Rack) (string, error) {
	if _, err := s.store.Rack(ctx, r.Name); rack.CodeOf(err) != rack.CodeNotFound {
		return "", cmp.Or(err, store.NameTaken(r.Name))
	}
	arn, err := s.clusterARN(ctx, c, r.Access)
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
