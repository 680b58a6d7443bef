package setup

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rackd/rackd/internal/awsname"
	"github.com/rackd/rackd/internal/wording"
)

// Rack is what the files are filled in from. Name, Region and Account are required.
type Rack struct {
	Name, Region, Account string
	Cluster               string // empty: Name
	// Registered means that the role exists, and that rackd knows the rack.
	Registered bool
	// RoleARN is the role that rackd assumes. If it is empty, a registered rack is reached with the
	// server's own identity, and any other gets the role rackd-CLUSTER.
	RoleARN string
	// ServerARN is the IAM role or user that the server runs as.
	ServerARN string
	// ExternalID is required by the trust policy. HasExternalID says that there is one, even if it is not known.
	ExternalID    string
	HasExternalID bool
	// NodeRoleARNs are the roles of the rack's node groups. Empty means the ones that Convox makes.
	NodeRoleARNs []string
	// Subnets are where Karpenter may launch nodes.
	Subnets []string

	ConvoxOwned bool // Convox installs Karpenter
	SingleZone  bool // it has one system group
	// Queue and Overlays are settings of Karpenter's controller that rackd has turned on.
	Queue, Overlays bool
}

// The words that stand for what is not known. AWS refuses each, or admits nobody with it.
const (
	unknownServer     = "SERVER_ARN"
	unknownServerName = "SERVER_NAME"
	unknownExternalID = "THE EXTERNAL ID"
	unknownSubnets    = "SUBNET_IDS"
)

// Every value ends up in JSON, YAML and shell commands, so these admit nothing that would need escaping.
var (
	namePattern       = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)
	regionPattern     = regexp.MustCompile(`^(us-gov|[a-z]{2})-[a-z]+-\d+$`)
	accountPattern    = regexp.MustCompile(`^\d{12}$`)
	subnetPattern     = regexp.MustCompile(`^subnet-[0-9a-z-]+$`)
	externalIDPattern = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	identityPattern   = regexp.MustCompile(`^arn:([a-z-]+):iam::(\d{12}):(role|user)/(?:[\w+=,.@-]+/)*[\w+=,.@-]{1,64}$`)
)

func (r Rack) partition() string {
	switch {
	case strings.HasPrefix(r.Region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(r.Region, "us-gov-"):
		return "aws-us-gov"
	}
	return "aws"
}

// AccountOf is the account that an ARN names, or empty.
func AccountOf(arn string) string {
	if parts := strings.SplitN(arn, ":", 6); len(parts) == 6 {
		return parts[4]
	}
	return ""
}

func (r Rack) check() error {
	var problems []error
	match := func(what, value string, pattern *regexp.Regexp, want string) {
		if !pattern.MatchString(value) {
			problems = append(problems, fmt.Errorf("%s must be %s, not %s", what, want, wording.Quote(value)))
		}
	}
	const name = "1 to 100 letters, digits, hyphens and underscores"
	match("the rack's name", r.Name, namePattern, name)
	if r.Cluster != "" {
		match("the cluster's name", r.Cluster, namePattern, name)
	}
	match("the region", r.Region, regionPattern, "one in the partition aws, aws-us-gov or aws-cn, such as us-east-2")
	match("the account", r.Account, accountPattern, "12 digits")
	for _, subnet := range r.Subnets {
		match("a subnet", subnet, subnetPattern, "an id such as subnet-0123456789abcdef0")
	}
	if r.ExternalID != "" && !externalIDPattern.MatchString(r.ExternalID) {
		problems = append(problems, errors.New("the external id must be 2 or more letters, digits and _ + = , . @ : / -"))
	}
	if r.ExternalID != "" && r.Registered && r.RoleARN == "" {
		problems = append(problems, errors.New("an external id needs a role to go with, and the rack has none"))
	}
	if r.RoleARN != "" {
		problems = append(problems, r.checkIdentity("the rack's role", r.RoleARN, true))
	}
	for _, role := range r.NodeRoleARNs {
		problems = append(problems, r.checkIdentity("a node role", role, true))
	}
	if r.ServerARN != "" {
		problems = append(problems, r.checkIdentity("the server's identity", r.ServerARN, false))
	}
	return errors.Join(problems...)
}

// checkIdentity does not quote the ARN, which is easily swapped with the external id.
func (r Rack) checkIdentity(what, arn string, roleOfAccount bool) error {
	parts := identityPattern.FindStringSubmatch(arn)
	switch {
	case parts == nil, roleOfAccount && parts[3] != "role":
		return fmt.Errorf("%s must be an IAM ARN such as arn:%s:iam::111122223333:role/NAME", what, r.partition())
	case parts[1] != r.partition():
		return fmt.Errorf("%s is in the partition %s, but the region is in %s", what, parts[1], r.partition())
	case roleOfAccount && parts[2] != r.Account:
		return fmt.Errorf("%s is in account %s, but the cluster is in %s", what, parts[2], wording.Quote(r.Account))
	}
	return nil
}

// view is a Rack with its defaults filled in, as the templates read it.
type view struct {
	Rack
	Partition string
	Assumed   bool // the server assumes RoleARN
	Karpenter bool // the files cover it
	// NoKarpenter says why they do not.
	NoKarpenter string
	// OneNodeRole is the node role, if exactly one was given.
	OneNodeRole string
}

func (r Rack) view() (v view, notices []string) {
	v = view{Rack: r, Partition: r.partition(), Assumed: r.RoleARN != "" || !r.Registered}
	v.Cluster = cmp.Or(r.Cluster, r.Name)
	if v.Assumed && r.RoleARN == "" {
		v.RoleARN = v.role(awsname.Fit("rackd-"+v.Cluster, awsname.RoleLimit))
	}
	if r.ServerARN == "" {
		v.ServerARN = unknownServer
		notices = append(notices, "the server's own IAM role or user is not known: give --server-arn, or replace "+unknownServer+" and "+unknownServerName+" in the files")
	}
	if r.HasExternalID && r.ExternalID == "" {
		v.ExternalID = unknownExternalID
		notices = append(notices, "rackd never shows a rack's external id: give --external-id, or replace "+unknownExternalID+" in role-trust.json")
	}
	if len(r.NodeRoleARNs) == 1 {
		v.OneNodeRole = r.NodeRoleARNs[0]
	} else if len(r.NodeRoleARNs) == 0 {
		v.NodeRoleARNs = []string{v.role(v.Cluster + "-nodes"), v.role(v.Cluster + "-build-nodes")}
		notices = append(notices, fmt.Sprintf("the node roles are taken to be Convox's, %[1]s-nodes and %[1]s-build-nodes: for others, give --node-role-arn", v.Cluster))
	}

	switch role := awsname.KarpenterNodeRole(v.Cluster); {
	case r.ConvoxOwned:
		v.NoKarpenter = "Convox owns this rack, and makes Karpenter's roles, tags and controller itself when you turn Karpenter on there"
	case len(role) > awsname.RoleLimit:
		v.NoKarpenter = fmt.Sprintf("the name of Karpenter's node role, %s, would be over IAM's limit of %d characters", role, awsname.RoleLimit)
	default:
		v.Karpenter = true
	}
	v.Subnets = slices.Compact(slices.Sorted(slices.Values(r.Subnets)))
	if !v.Karpenter {
		notices = append(notices, "Karpenter's files are left out: "+v.NoKarpenter)
	} else if len(r.Subnets) == 0 {
		notices = append(notices, "the subnets of Karpenter's nodes are not known: give --subnets, or replace "+unknownSubnets+" in "+Instructions)
	}
	return v, notices
}

// ARN is that of a resource in the rack's account and region.
func (v view) ARN(service, resource string) string {
	return fmt.Sprintf("arn:%s:%s:%s:%s:%s", v.Partition, service, v.Region, v.Account, resource)
}

func (v view) role(name string) string {
	return fmt.Sprintf("arn:%s:iam::%s:role/%s", v.Partition, v.Account, name)
}

// Principal is the identity that calls AWS and Kubernetes for the rack.
func (v view) Principal() identity { return identity(cmp.Or(v.RoleARN, v.ServerARN)) }

// Server is the identity that the server runs as.
func (v view) Server() identity { return identity(v.ServerARN) }

// SubnetList is the subnets as a command takes them.
func (v view) SubnetList() string { return cmp.Or(strings.Join(v.Subnets, " "), unknownSubnets) }

// QueueName is the name of the interruption queue that rackd makes.
func (v view) QueueName() string { return awsname.Queue(v.Cluster) }

// Stack is the name of the CloudFormation stack, which may hold no underscore.
func (v view) Stack() string { return "rackd-karpenter-" + strings.ReplaceAll(v.Cluster, "_", "-") }

// identity is the ARN of an IAM role or user, or the word that stands for an unknown one.
type identity string

// Kind is "role" or "user".
func (i identity) Kind() string {
	if parts := identityPattern.FindStringSubmatch(string(i)); parts != nil {
		return parts[3]
	}
	return "role"
}

// Name is the last part of the ARN.
func (i identity) Name() string {
	if i == unknownServer {
		return unknownServerName
	}
	return path.Base(string(i))
}

// Path is what IAM calls the part before the name, such as "/" or "/team/".
func (i identity) Path() string {
	_, rest, _ := strings.Cut(string(i), "/")
	dir, _ := path.Split("/" + rest)
	return dir
}

// WithoutPath is the form that aws-auth matches.
func (i identity) WithoutPath() string {
	if prefix, _, ok := strings.Cut(string(i), "/"); ok && i.Kind() == "role" {
		return prefix + "/" + i.Name()
	}
	return string(i)
}
