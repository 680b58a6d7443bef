// Package doctor finds out whether rackd can do its work on a rack, without changing anything.
//
// A check is ok only on evidence. What could not be tried or read is unknown.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/rack"
)

const (
	// reachTimeout leaves a request the time to report a host that never answers. It outlasts
	// a wait for a turn at AWS, which must not be taken for that.
	reachTimeout = cloud.ReadPatience + 3*time.Second
	callsAtOnce  = 8
	tryAgain     = "run the checks again"
)

// The checks that the others depend on.
const (
	nameRole     = "role"
	nameCluster  = "cluster"
	nameEndpoint = "endpoint"
)

type doctor struct {
	cloud.Conn
	rack rack.Rack
	info cloud.ClusterInfo // empty if the cluster could not be described
}

// Run makes every check. They come in a fixed order, those of reach first.
func Run(ctx context.Context, conn cloud.Conn, r rack.Rack) []rack.Check {
	d := &doctor{Conn: conn, rack: r}
	role := d.checkRole(ctx)
	cluster := after(role, nameCluster, func() rack.Check { return d.checkCluster(ctx) })

	var kube, aws, karpenter []rack.Check
	var wg sync.WaitGroup
	wg.Go(func() { aws = d.checkAWSPermissions(ctx, role) })
	endpoint := after(cluster, nameEndpoint, func() rack.Check { return d.checkEndpoint(ctx) })
	wg.Go(func() { kube = d.checkKubePermissions(ctx, endpoint) })
	wg.Go(func() { karpenter = d.checkKarpenter(ctx, endpoint) })
	wg.Wait()
	return slices.Concat([]rack.Check{role, cluster, endpoint}, kube, aws, karpenter)
}

func ok(format string, args ...any) rack.Check {
	return rack.Check{Status: rack.CheckOK, Message: fmt.Sprintf(format, args...)}
}

func failed(message, remedy string) rack.Check {
	return rack.Check{Status: rack.CheckFailed, Message: message, Remedy: remedy}
}

func unknown(message, remedy string) rack.Check {
	return rack.Check{Status: rack.CheckUnknown, Message: message, Remedy: remedy}
}

// unreadable is the check whose read failed.
func (d *doctor) unreadable(err error) rack.Check {
	switch {
	case cloud.Is(err, cloud.Denied):
		return unknown(err.Error(), d.fromSetup("grant rackd the permissions of role-policy.json and rbac.yaml"))
	case cloud.Is(err, cloud.Transient):
		return unknown(err.Error(), tryAgain)
	}
	return unknown(err.Error(), "")
}

// after makes the named check, unless one that it depends on is not ok.
func after(first rack.Check, name string, check func() rack.Check) rack.Check {
	result := unknown(fmt.Sprintf("not checked, because the %s check did not pass", first.Name), "")
	if first.Status == rack.CheckOK {
		result = check()
	}
	result.Name = name
	return result
}

// sideBySide makes a check of each item, and keeps their order.
func sideBySide[T any](items []T, check func(T) rack.Check) []rack.Check {
	checks := make([]rack.Check, len(items))
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			checks[i] = check(item)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return checks
}

// fromSetup is a remedy that uses the files of rackctl setup.
func (d *doctor) fromSetup(action string) string {
	return fmt.Sprintf("%s: `rackctl setup -r %s` writes the files and the commands", action, d.rack.Name)
}

// unanswered reports whether a call got no reply at all, as opposed to a passing failure of the server or a lack of turns.
func unanswered(err error) bool {
	failure, isCall := errors.AsType[*cloud.Error](err)
	return isCall && failure.Fault == cloud.Transient && failure.Code == "" && !errors.Is(err, cloud.ErrNoCapacity)
}

func (d *doctor) checkRole(ctx context.Context) rack.Check {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	var check rack.Check
	switch identity, err := d.AWS.Identity(ctx); {
	case err == nil && d.rack.RoleARN != "":
		check = ok("rackd can assume %s", identity)
	case err == nil:
		check = ok("rackd uses the server's own identity, %s", identity)
	case cloud.Is(err, cloud.Denied) && d.rack.RoleARN != "":
		check = failed(err.Error(), d.fromSetup("check the rack's role and external id, then apply role-trust.json and server-policy.json"))
	case cloud.Is(err, cloud.Transient) && !unanswered(err):
		check = d.unreadable(err)
	default:
		check = failed(err.Error(), "give the server valid AWS credentials, and a route to STS in "+d.rack.Region)
	}
	check.Name = nameRole
	return check
}

func (d *doctor) checkCluster(ctx context.Context) rack.Check {
	const elsewhere = "check that the cluster exists, and that the rack's role is in its account"
	info, err := d.AWS.Cluster(ctx)
	switch {
	case cloud.Is(err, cloud.NotFound):
		return failed(err.Error(), elsewhere)
	case cloud.Is(err, cloud.Denied):
		return failed(err.Error(), d.fromSetup("apply role-policy.json"))
	case unanswered(err):
		return failed(err.Error(), "give the server a route to the EKS API in "+d.rack.Region)
	case err != nil:
		return d.unreadable(err)
	case d.rack.ClusterARN != "" && info.ARN != d.rack.ClusterARN:
		return failed(fmt.Sprintf("rackd reaches %s, but the rack is %s", info.ARN, d.rack.ClusterARN), elsewhere)
	case info.Status != "ACTIVE" && info.Status != "UPDATING":
		return failed("the cluster is "+info.Status, "wait until EKS shows it as ACTIVE")
	}
	d.info = info
	return ok("%s is %s, on Kubernetes %s", info.ARN, info.Status, info.Version)
}

// checkEndpoint uses an access review, which any identity that the cluster admits may ask for.
func (d *doctor) checkEndpoint(ctx context.Context) rack.Check {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	switch _, err := d.Kube.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"}); {
	case cloud.Unauthenticated(err) && d.info.AuthMode.AllowsAccessEntries():
		return failed("the API server does not accept rackd's identity", d.fromSetup("create an access entry for it in the group rackd"))
	case cloud.Unauthenticated(err):
		return failed("the API server does not accept rackd's identity", d.fromSetup("add aws-auth-entry.yaml to ConfigMap aws-auth, where the ARN must have no path"))
	case unanswered(err):
		return failed(err.Error(), "give the server a route to "+d.info.Endpoint+
			": a private endpoint needs one into the cluster's VPC, and a public one must admit the server's address")
	case err != nil && !cloud.Is(err, cloud.Denied) && !cloud.Undecided(err): // a proxy may have said that
		return d.unreadable(err)
	}
	// A review that is forbidden or undecided is an answer too, to a token that was accepted.
	return ok("%s answers, and accepts rackd's identity", d.info.Endpoint)
}
