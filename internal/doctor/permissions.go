package doctor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/nodegroup"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/setup"
)

type kubePermission struct {
	name, neededFor string
	request         authorizationv1.ResourceAttributes
}

// kubePermissions has an item for each verb on each resource, or on each named object, of rackd's RBAC.
func kubePermissions(cluster string) (all []kubePermission) {
	for _, rule := range setup.Rules(cluster) {
		names := rule.Names
		if names == nil {
			names = []string{""}
		}
		for _, resource := range rule.Resources {
			plural, sub, _ := strings.Cut(resource, "/")
			for _, name := range names {
				for _, verb := range rule.Verbs {
					all = append(all, kubePermission{
						name:      strings.TrimSpace(fmt.Sprintf("kubernetes:%s %s %s", verb, resource, path.Join(rule.Namespace, name))),
						neededFor: rule.NeededFor,
						request: authorizationv1.ResourceAttributes{
							Verb: verb, Group: rule.Group, Resource: plural, Subresource: sub, Namespace: rule.Namespace, Name: name,
						},
					})
				}
			}
		}
	}
	return all
}

func (d *doctor) checkKubePermissions(ctx context.Context, endpoint rack.Check) []rack.Check {
	return sideBySide(kubePermissions(d.rack.Cluster), func(permission kubePermission) rack.Check {
		return after(endpoint, permission.name, func() rack.Check {
			switch allowed, err := d.Kube.Allowed(ctx, permission.request); {
			case cloud.Is(err, cloud.Denied):
				return unknown(err.Error(), "let rackd create selfsubjectaccessreviews, as Kubernetes lets every user by default")
			case err != nil:
				return d.unreadable(err)
			case !allowed:
				return failed("denied, and rackd needs it for "+permission.neededFor, d.fromSetup("apply rbac.yaml, and put rackd's identity in the group rackd"))
			}
			return ok("allowed, by an access review")
		})
	})
}

type awsPermission struct {
	action    string
	statement setup.Statement
}

// awsPermissions leaves out what only the checks of Karpenter use, since they report a denial themselves.
func awsPermissions() (all []awsPermission) {
	for _, statement := range setup.Statements() {
		for _, action := range statement.Actions {
			if !statement.ForChecks {
				all = append(all, awsPermission{action, statement})
			}
		}
	}
	return all
}

func (d *doctor) checkAWSPermissions(ctx context.Context, role rack.Check) []rack.Check {
	samples := cloud.Samples{Cluster: d.info}
	if role.Status == rack.CheckOK {
		samples.Group = d.sampleGroup(ctx)
	}
	return sideBySide(awsPermissions(), func(permission awsPermission) rack.Check {
		return after(role, "aws:"+permission.action, func() rack.Check {
			switch err := d.AWS.Try(ctx, permission.action, samples); {
			case cloud.Is(err, cloud.Denied):
				return failed(fmt.Sprintf("denied, and rackd needs it for %s (%v)", permission.statement.NeededFor, errorText(err)),
					d.fromSetup("apply statement "+permission.statement.Sid+" of role-policy.json, and check that no other policy denies it"))
			case err != nil:
				return d.unreadable(err)
			}
			return ok("allowed, by a read or a dry run")
		})
	})
}

// errorText is AWS's own words, without the long encoded copy that EC2 adds to a denial.
func errorText(err error) string {
	text := err.Error()
	if failure, isCall := errors.AsType[*cloud.Error](err); isCall {
		text = failure.Message
	}
	text, _, _ = strings.Cut(text, " Encoded authorization failure message")
	return text
}

// sampleGroup is a system group, or else what the rack knows of those that it will create.
// A failure to read the groups shows in the checks of those permissions.
func (d *doctor) sampleGroup(ctx context.Context) rack.NodeGroup {
	groups, _ := d.AWS.Groups(ctx)
	if i := slices.IndexFunc(groups, func(group rack.NodeGroup) bool {
		key, _ := nodegroup.ParseName(d.rack, group.Name)
		return key.System()
	}); i >= 0 {
		return groups[i]
	}
	return rack.NodeGroup{Role: d.rack.NodeRoleARN}
}
