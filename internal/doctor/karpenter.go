package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// prerequisites checks what Karpenter needs.
type prerequisites struct {
	*doctor
	cluster rack.Cluster
	unread  error // why cluster is empty
}

func (d *doctor) checkKarpenter(ctx context.Context, endpoint rack.Check) []rack.Check {
	p := &prerequisites{doctor: d}
	if endpoint.Status == rack.CheckOK {
		p.cluster, p.unread = cloud.Observe(ctx, d.Conn, rack.Scope{Karpenter: true})
	}
	// A rack that does without Karpenter is not failing for lack of it.
	if !p.wanted() {
		return []rack.Check{after(endpoint, "karpenter", func() rack.Check {
			return unknown("the rack does not use Karpenter, so its prerequisites were not checked", p.remedy("install Karpenter if you want it"))
		})}
	}

	type part struct {
		name  string
		check func(context.Context) rack.Check
	}
	return sideBySide([]part{
		{"crds", p.checkCRDs}, {"controller", p.checkController},
		{"node-role", p.checkNodeRole}, {"access-entry", p.checkAccessEntry},
		{"subnet-tags", p.checkSubnetTags}, {"security-group-tags", p.checkSecurityGroupTags},
		{"coredns", p.checkCoreDNS},
	}, func(each part) rack.Check {
		return after(endpoint, "karpenter:"+each.name, func() rack.Check { return each.check(ctx) })
	})
}

// wanted reports whether Karpenter is on, or someone has begun to install it. Convox installs the
// rest of it only as it turns it on, so a part of it shows nothing there.
func (p *prerequisites) wanted() bool {
	begun := params.AuthMode.Of(p.rack.Values) || len(p.cluster.KarpenterKinds) > 0 || p.cluster.Controller != nil
	return params.KarpenterEnabled.Of(p.rack.Values) || begun && p.rack.Owner != rack.OwnerConvox
}

func (p *prerequisites) remedy(action string) string {
	if p.rack.Owner == rack.OwnerConvox {
		return fmt.Sprintf("%s: Convox does so with `convox rack params set karpenter_auth_mode=true karpenter_enabled=true -r %s`", action, p.rack.Cluster)
	}
	return p.fromSetup(action)
}

func (p *prerequisites) checkCRDs(context.Context) rack.Check {
	if p.unread != nil {
		return p.unreadable(p.unread)
	}
	var missing []string
	for _, kind := range []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay} {
		if !slices.Contains(p.cluster.KarpenterKinds, kind) {
			missing = append(missing, string(kind))
		}
	}
	if missing != nil {
		return failed("the cluster lacks Karpenter's CRDs for "+strings.Join(missing, ", "), p.remedy("install the chart karpenter-crd"))
	}
	return ok("the cluster serves EC2NodeClass, NodePool and NodeOverlay")
}

func (p *prerequisites) checkController(context.Context) rack.Check {
	const deployment = "Deployment " + k8s.SystemNamespace + "/" + k8s.ControllerName
	switch controller := p.cluster.Controller; {
	case p.unread != nil:
		return p.unreadable(p.unread)
	case controller == nil:
		return failed("the cluster has no "+deployment, p.remedy("install the chart karpenter"))
	case !slices.ContainsFunc(controller.Tolerations, func(t k8s.Toleration) bool { return t.Tolerates(nodegroup.SystemTaint) }):
		return failed(fmt.Sprintf("%s does not tolerate %s, so it cannot start on the system nodes while Karpenter is on", deployment, nodegroup.SystemTaint),
			p.remedy("add that toleration to the chart's values"))
	case controller.Available == 0:
		return failed(deployment+" has no available replica",
			"find out why with `kubectl --namespace "+k8s.SystemNamespace+" describe pods --selector app.kubernetes.io/name=karpenter`")
	default:
		return ok("%s has %s, and tolerates the system nodes' taint", deployment, wording.Count(controller.Available, "available replica"))
	}
}

func (p *prerequisites) checkNodeRole(ctx context.Context) rack.Check {
	name := awsname.KarpenterNodeRole(p.rack.Cluster)
	switch arn, err := p.AWS.RoleARN(ctx, name); {
	case cloud.Is(err, cloud.NotFound):
		return failed("the IAM role "+name+" does not exist", p.remedy("create Karpenter's roles"))
	case err != nil:
		return p.unreadable(err)
	default:
		return ok("%s exists", arn)
	}
}

func (p *prerequisites) checkAccessEntry(ctx context.Context) rack.Check {
	name := awsname.KarpenterNodeRole(p.rack.Cluster)
	create := "create an access entry of type EC2_LINUX for the role " + name
	if !p.info.AuthMode.AllowsAccessEntries() {
		return unknown("the cluster allows no access entries, so only ConfigMap aws-auth can admit Karpenter's nodes; rackd does not read it",
			p.remedy("set karpenter_auth_mode=true, and "+create))
	}
	// The entry is under the role's whole ARN, whose path only IAM knows.
	var kind string
	arn, err := p.AWS.RoleARN(ctx, name)
	if err == nil {
		kind, err = p.AWS.AccessEntryType(ctx, arn)
	}
	joined := slices.ContainsFunc(p.cluster.Nodes, func(node k8s.Node) bool { return node.Ready && node.Pool() != "" })
	switch {
	case cloud.Is(err, cloud.NotFound) && joined && p.info.AuthMode == rack.AuthAPIAndConfigMap:
		return unknown(name+" has no access entry, but Karpenter has Ready nodes, so ConfigMap aws-auth may admit them; rackd does not read it", p.remedy(create))
	case cloud.Is(err, cloud.NotFound):
		return failed(name+" has no access entry, so Karpenter's nodes cannot join the cluster", p.remedy(create))
	case err != nil:
		return p.unreadable(err)
	case !strings.HasPrefix(kind, "EC2_"):
		return failed(fmt.Sprintf("the access entry of %s is of type %s, which admits no nodes", arn, kind), p.remedy("delete it, and "+create))
	}
	return ok("%s has an access entry of type %s", arn, kind)
}

func (p *prerequisites) checkSubnetTags(ctx context.Context) rack.Check {
	return p.checkTagged(ctx, "subnet", p.AWS.DiscoverySubnets)
}

func (p *prerequisites) checkSecurityGroupTags(ctx context.Context) rack.Check {
	return p.checkTagged(ctx, "security group", p.AWS.DiscoverySecurityGroups)
}

func (p *prerequisites) checkTagged(ctx context.Context, noun string, find func(context.Context) ([]string, error)) rack.Check {
	tag := awsname.DiscoveryTag + "=" + p.rack.Cluster
	switch ids, err := find(ctx); {
	case err != nil:
		return p.unreadable(err)
	case len(ids) == 0:
		return failed(fmt.Sprintf("no %s has the tag %s", noun, tag), p.remedy("tag those of Karpenter's nodes"))
	default:
		return ok("the tag %s is on %s", tag, wording.Some(ids))
	}
}

func (p *prerequisites) checkCoreDNS(ctx context.Context) rack.Check {
	cluster, err := cloud.Observe(ctx, p.Conn, rack.Scope{Groups: true, Workloads: true})
	if err != nil {
		return p.unreadable(err)
	}
	if finding, stranded := plan.StrandedWorkloads(p.rack, cluster); stranded {
		return failed(finding.Message, finding.Remedy)
	}
	if !slices.ContainsFunc(cluster.Workloads, func(w k8s.Workload) bool { return w.Namespace == k8s.SystemNamespace && w.Name == "coredns" }) {
		return unknown("the cluster has no workload "+k8s.SystemNamespace+"/coredns", "make sure that its DNS server tolerates "+nodegroup.SystemTaint.String())
	}
	return ok("CoreDNS has a node that it tolerates while the system nodes are tainted")
}
