package cloud

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rackd/rackd/internal/rack"
)

// optionalReleasesTimeout keeps a listing quick on a network that has no route to SSM.
const optionalReleasesTimeout = 3 * time.Second

// observeScalingGroups leaves out a group that has no Auto Scaling group yet, or no longer.
func observeScalingGroups(ctx context.Context, aws AWS, c *rack.Cluster) error {
	var mu sync.Mutex
	found := map[string]rack.ScalingGroup{}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(describesAtOnce)
	for _, group := range c.Groups {
		if len(group.AutoScalingGroups) == 0 {
			continue
		}
		reads.Go(func() error {
			scaling, err := aws.ScalingGroup(ctx, group.AutoScalingGroups[0])
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				found[group.Name] = scaling
			}
			return IgnoreMissing(err)
		})
	}
	err := reads.Wait()
	if c.ScalingGroupsDenied = Is(err, Denied); c.ScalingGroupsDenied {
		return nil
	}
	c.ScalingGroups = found
	return err
}

// observeSchedules fills in the groups' scheduled actions. If the Auto Scaling groups were to be
// described, it adds none that is missing, since its sizes would read as zero.
func observeSchedules(ctx context.Context, aws AWS, c *rack.Cluster, described bool) error {
	schedules := make([][]rack.ScheduledAction, len(c.Groups))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(describesAtOnce)
	for i, group := range c.Groups {
		if len(group.AutoScalingGroups) > 0 {
			reads.Go(func() (err error) {
				schedules[i], err = aws.Schedules(ctx, group.AutoScalingGroups[0])
				return IgnoreMissing(err)
			})
		}
	}
	err := reads.Wait()
	if c.SchedulesDenied = Is(err, Denied); c.SchedulesDenied {
		return nil
	}
	if !described {
		c.ScalingGroups = map[string]rack.ScalingGroup{}
	}
	for i, group := range c.Groups {
		if scaling, found := c.ScalingGroups[group.Name]; found || !described && len(group.AutoScalingGroups) > 0 {
			scaling.Name, scaling.Schedules = group.AutoScalingGroups[0], schedules[i]
			c.ScalingGroups[group.Name] = scaling
		}
	}
	return err
}

// observeReleases fills in the groups' newest releases. A failure leaves the rest of them unknown,
// and is returned only if they are required and another try may work.
func observeReleases(ctx context.Context, aws AWS, c *rack.Cluster, required bool) error {
	if !required {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalReleasesTimeout)
		defer cancel()
	}
	for i := range c.Groups {
		group := &c.Groups[i]
		if group.CustomImage() {
			continue
		}
		var err error
		if group.LatestRelease, err = aws.LatestRelease(ctx, group.AMIType, group.KubernetesVersion); err == nil {
			group.UpgradeRelease, err = aws.LatestRelease(ctx, group.AMIType, c.KubernetesVersion)
		}
		if required && Is(err, Transient) {
			return err
		}
		if c.ReleasesDenied = Is(err, Denied); err != nil {
			break
		}
	}
	return nil
}
