package cloud

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// Observe reads the parts of a cluster that the scope names, side by side. Karpenter's CRDs, its
// controller and the autoscaler may be missing: they are then absent from the result.
func Observe(ctx context.Context, conn Conn, scope rack.Scope) (rack.Cluster, error) {
	scope.Releases = scope.Releases || scope.ReleasesRequired
	scope.Groups = scope.Groups || scope.ScalingGroups || scope.Schedules || scope.Releases
	scope.Version = scope.Version || scope.Releases
	c, outer := rack.Cluster{Time: time.Now()}, ctx
	reads, ctx := errgroup.WithContext(ctx)
	read := func(wanted bool, fill func() error) {
		if wanted {
			reads.Go(fill)
		}
	}

	read(scope.Groups || scope.Templates, func() (err error) {
		if c.Groups, err = conn.AWS.Groups(ctx); err != nil || !scope.Templates {
			return err
		}
		return observeTemplates(ctx, conn.AWS, c.Groups)
	})
	read(scope.AuthMode || scope.Version, func() error {
		info, err := conn.AWS.Cluster(ctx)
		c.AuthMode, c.KubernetesVersion = info.AuthMode, info.Version
		return err
	})
	read(scope.InstanceTypes, func() (err error) { c.InstanceTypes, err = conn.AWS.InstanceTypes(ctx); return err })
	read(scope.Queue, func() (err error) { c.Queue, err = conn.AWS.Queue(ctx); return err })
	read(scope.GroupQuota, func() (err error) { c.GroupQuota, err = conn.AWS.GroupQuota(ctx); return err })

	read(scope.Groups || scope.Karpenter, func() (err error) { c.Nodes, err = conn.Kube.Nodes(ctx, ""); return err })
	read(scope.Karpenter, func() (err error) { c.KarpenterKinds, c.Objects, err = observeObjects(ctx, conn.Kube); return err })
	read(scope.Karpenter, func() (err error) {
		c.Controller, err = observeDeployment(ctx, conn.Kube, k8s.ControllerName)
		return err
	})
	read(scope.Karpenter, func() (err error) {
		c.Autoscaler, err = observeDeployment(ctx, conn.Kube, k8s.AutoscalerName)
		return err
	})
	read(scope.Convox, func() (err error) { c.Convox, c.ConvoxVersion, err = observeConvox(ctx, conn); return err })
	read(scope.Claims, func() (err error) {
		c.Claims, err = conn.Kube.NodeClaims(ctx, "")
		if c.ClaimsDenied = Is(err, Denied); c.ClaimsDenied {
			return nil
		}
		return err
	})
	read(scope.Workloads, func() (err error) { c.Pods, err = conn.Kube.Pods(ctx, ""); return err })
	read(scope.Workloads, func() (err error) { c.DisruptionBudgets, err = conn.Kube.DisruptionBudgets(ctx, ""); return err })
	read(scope.Workloads, func() (err error) { c.Workloads, err = conn.Kube.Workloads(ctx); return err })
	read(scope.Workloads, func() (err error) {
		c.Jobs, err = conn.Kube.Jobs(ctx)
		if c.JobsUnreadable = Is(err, Denied) || Is(err, NotFound); c.JobsUnreadable {
			return nil
		}
		return err
	})
	read(scope.Workloads, func() error {
		switch found, err := conn.Kube.HasLoadBalancers(ctx); {
		case Is(err, Denied):
			c.LoadBalancers = rack.Unreadable
		case err != nil:
			return err
		case found:
			c.LoadBalancers = rack.Present
		}
		return nil
	})

	if err := reads.Wait(); err != nil {
		return rack.Cluster{}, err
	}
	if scope.Releases {
		if err := observeReleases(outer, conn.AWS, &c, scope.ReleasesRequired); err != nil {
			return rack.Cluster{}, err
		}
	}
	if scope.ScalingGroups {
		if err := observeScalingGroups(outer, conn.AWS, &c); err != nil {
			return rack.Cluster{}, err
		}
	}
	if scope.Schedules {
		if err := observeSchedules(outer, conn.AWS, &c, scope.ScalingGroups); err != nil {
			return rack.Cluster{}, err
		}
	}
	// A queue in use may be ours whatever the values say. If we may not read it, it is not.
	if !scope.Queue && c.Controller != nil && c.Controller.Container("controller").Env[k8s.EnvInterruptionQueue] != "" {
		var err error
		if c.Queue, err = conn.AWS.Queue(outer); Is(err, Transient) {
			return rack.Cluster{}, err
		}
	}
	return c, nil
}

// observeTemplates fills in the groups' templates. One that was deleted under its group keeps
// only its name, so that a broken group does not hide the rest of the cluster.
func observeTemplates(ctx context.Context, aws AWS, groups []rack.NodeGroup) error {
	reads, ctx := errgroup.WithContext(ctx)
	for i, group := range groups {
		if group.Template == nil {
			continue
		}
		reads.Go(func() error {
			template, err := aws.Template(ctx, *group.Template)
			if err == nil {
				groups[i].Template = &template
			}
			return IgnoreMissing(err)
		})
	}
	return reads.Wait()
}

func observeObjects(ctx context.Context, kube Kube) (installed []rack.Kind, objects []rack.Object, err error) {
	kinds := []rack.Kind{rack.KindNodeClass, rack.KindNodePool, rack.KindNodeOverlay}
	lists, served := make([][]rack.Object, len(kinds)), make([]bool, len(kinds))
	reads, ctx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		reads.Go(func() (err error) {
			lists[i], err = kube.Objects(ctx, kind)
			served[i] = err == nil
			return IgnoreMissing(err)
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, nil, err
	}
	for i, kind := range kinds {
		if served[i] {
			installed, objects = append(installed, kind), append(objects, lists[i]...)
		}
	}
	return installed, objects, nil
}

func observeDeployment(ctx context.Context, kube Kube, name string) (*k8s.Workload, error) {
	deployment, err := kube.Deployment(ctx, k8s.SystemNamespace, name)
	if err != nil {
		return nil, IgnoreMissing(err)
	}
	return &deployment, nil
}

// convoxRelease matches a release's number, and not the tag of a development build.
var convoxRelease = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// observeConvox looks for Convox's API, whose environment names the rack's release.
func observeConvox(ctx context.Context, conn Conn) (found bool, version string, err error) {
	api, err := convoxAPI(ctx, conn.Kube, conn.AWS.ClusterName()+"-system")
	switch {
	case Is(err, Denied):
		return false, "", nil
	case err != nil || api.Labels["system"] != "convox" && api.PodLabels["system"] != "convox":
		return false, "", IgnoreMissing(err)
	}
	container := api.Container("system")
	tag := container.Image[strings.LastIndex(container.Image, ":")+1:]
	return true, convoxRelease.FindString(cmp.Or(container.Env["VERSION"], tag)), nil
}

// convoxAPI falls back to the list of all workloads, which a role may be allowed although it may not get this one.
// It is the zero Workload if that list lacks it.
func convoxAPI(ctx context.Context, kube Kube, namespace string) (k8s.Workload, error) {
	const name = "api"
	api, err := kube.Deployment(ctx, namespace, name)
	if !Is(err, Denied) {
		return api, err
	}
	all, err := kube.Workloads(ctx)
	for _, workload := range all {
		if workload.Kind == "Deployment" && workload.Namespace == namespace && workload.Name == name {
			return workload, nil
		}
	}
	return k8s.Workload{}, err
}
