package steps

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

// sleeper is a rack with tags, a schedule and encrypted disks.
var sleeper = sandbox.Spec{Convox: "3.25.7", Values: rack.Values{
	"tags": "team=web,cost=7", "schedule_rack_scale_down": "0 20 * * *", "schedule_rack_scale_up": "0 6 * * *",
	"ebs_volume_encryption_enabled": "true", "imds_http_tokens": "required", "key_pair_name": "ops", "user_data": "echo hello",
}}

// replacement is the creation of a group named new, in place of the rig's first.
func (r *rig) replacement() CreateGroup {
	r.env.Access = r.cluster.Access()
	group := r.cluster.Groups()[0]
	create := CreateGroup{Source: group.Template, Replaces: group.Name, Drain: Drain{Groups: []string{"new"}}}
	group.Name, group.Template = "new", new(*group.Template)
	group.Template.ID, group.Template.Name, group.Template.Version = "", "new", ""
	create.Group = group
	return create
}

func (r *rig) scalingOf(group string) rack.ScalingGroup {
	scaling, found := r.cluster.ScalingGroup(group)
	require.True(r, found)
	return scaling
}

// ownTags are those that EKS did not set.
func (r *rig) ownTags(group string) []rack.ScalingTag {
	return slices.DeleteFunc(r.scalingOf(group).Tags, func(tag rack.ScalingTag) bool { return tag.SetByAWS("my-rack") })
}

// warnings takes the step to its end, through calls that fail for a while, and returns its warnings.
func (r *rig) warnings(move func(context.Context, *Turn) (bool, error)) (messages []string) {
	require.NoError(r, r.finish(func(ctx context.Context, turn *Turn) (bool, error) {
		over, err := move(ctx, turn)
		for _, event := range turn.Events {
			if event.Level == rack.LevelWarning {
				messages = append(messages, event.Message)
			}
		}
		if cloud.Is(err, cloud.Transient) {
			return false, nil
		}
		return over && err == nil, err
	}))
	return messages
}

func TestAReplacementInheritsTagsAndSchedulesThroughLostReplies(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sleeper)
	create := r.replacement()
	old := r.scalingOf(create.Replaces).Name
	soon, later := time.Now().Add(30*time.Second).UTC().Truncate(time.Second), time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	for _, action := range []rack.ScheduledAction{
		{Name: "once-later", Min: new(2), Start: later},
		{Name: "once-now", Min: new(2), Start: soon},
		{Name: "weekly", Max: new(9), Recurrence: "0 0 * * 1", TimeZone: "Europe/Paris", Start: soon.Add(time.Second), End: later},
	} {
		require.NoError(t, r.env.AWS.PutSchedule(t.Context(), old, action))
	}
	require.NoError(t, r.env.AWS.TagScalingGroup(t.Context(), old, []rack.ScalingTag{{Key: "group-only", Value: "x"}}))
	create.ScalingTags, create.DropScalingTags = map[string]string{"team": "data"}, []string{"cost"}
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "CreateOrUpdateTags", Times: 2})
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "PutScheduledUpdateGroupAction", Times: 2})
	r.start("new", create)

	require.Empty(t, r.warnings(Advance))

	require.Equal(t, []rack.ScalingTag{
		{Key: "Name", Value: "my-rack", Propagate: true}, {Key: "Rack", Value: "my-rack", Propagate: true},
		{Key: "group-only", Value: "x"}, {Key: "team", Value: "data", Propagate: true},
	}, r.ownTags("new"))
	require.Contains(t, r.scalingOf("new").Tags, rack.ScalingTag{Key: "eks:nodegroup-name", Value: "new", Propagate: true})
	want := slices.Delete(slices.Clone(r.scalingOf(create.Replaces).Schedules), 1, 2) // once-now will have run
	want[3].Start = time.Time{}
	require.Equal(t, want, r.scalingOf("new").Schedules)
}

func TestAReplacementGoesOnWithoutAutoScalingPermissions(t *testing.T) {
	for _, op := range []string{"DescribeAutoScalingGroups", "CreateOrUpdateTags", "DescribeScheduledActions", "PutScheduledUpdateGroupAction"} {
		t.Run(op, func(t *testing.T) {
			r := newRig(t, sandbox.Options{}, sleeper)
			r.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: op})
			r.start("new", r.replacement())

			warnings := r.warnings(Advance)

			require.Len(t, warnings, 1)
			require.Regexp(t, "needs [^(]*autoscaling:"+op, warnings[0])
			require.True(t, r.step.Journal.Intended, "a rollback must still delete the group")
			require.NotEqual(t, len(r.ownTags("new")) > 0, len(r.scalingOf("new").Schedules) > 0, "the other half is copied")
		})
	}
}

func TestAnEmptyReplacementFailsIfItCannotGetItsSchedule(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sleeper)
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "PutScheduledUpdateGroupAction"})
	create := r.replacement()
	create.Group.Sizes = rack.Sizes{Max: 100}
	r.start("new", create)

	require.ErrorContains(t, r.finish(Advance), "would never wake")
	require.True(t, r.step.Journal.Intended, "a rollback must still delete the group")
}

func TestAGroupThatReplacesNoneInheritsOnlyTheSchedule(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sleeper)
	create := r.replacement()
	create.Replaces, create.SchedulesOf = "", create.Replaces
	r.start("new", create)

	require.Empty(t, r.warnings(Advance))

	require.Len(t, r.scalingOf("new").Schedules, 2)
	require.Equal(t, r.scalingOf(create.SchedulesOf).Schedules, r.scalingOf("new").Schedules)
	require.Empty(t, r.ownTags("new"), "another group's tags may describe its zone")
}

func TestACreationStoredByTheFirstReleaseKeepsWhatItDidNotKnow(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sleeper)
	old := r.cluster.Groups()[0]
	r.step = rack.Step{Kind: CreateGroup{}.Kind(), Target: "new", Status: rack.StepRunning, Spec: json.RawMessage(fmt.Sprintf(`{
		"group": {"name": "new", "sizes": {"min": 1, "desired": 1, "max": 100}, "capacity_type": "ON_DEMAND", "ami_type": "AL2023_x86_64_STANDARD",
			"template": {"name": "new", "instance_type": "t3.small", "disk": 40}, "role": %q, "subnets": [%q]},
		"source": {"id": %q, "name": %q, "version": "1", "instance_type": "t3.small", "disk": 20},
		"replaces": %q, "drain": {"groups": ["new"]}}`, old.Role, old.Subnets[0], old.Template.ID, old.Template.Name, old.Name))}

	require.NoError(t, r.finish(Advance))

	templates := r.cluster.Templates()
	templates[old.Template.Name]["BlockDeviceMapping.1.Ebs.VolumeSize"] = "40"
	require.Equal(t, templates[old.Template.Name], templates["new"])
	require.Equal(t, "true", templates["new"]["BlockDeviceMapping.1.Ebs.Encrypted"])
}

func TestTheUndoOfAFirstGroupDeletesItsTemplate(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{Plain: true})
	r.start("new", CreateGroup{ScalingTags: map[string]string{"team": "web"}, Drain: Drain{Groups: []string{"new"}}, Group: rack.NodeGroup{
		Name: "new", Sizes: rack.Sizes{Min: 3, Desired: 3, Max: 3}, Role: r.cluster.NodeRoleARN(), Subnets: r.cluster.Subnets(),
		Template: &rack.Template{Name: "new", InstanceType: "m5.large", Disk: 30},
	}})
	require.NoError(t, r.finish(Advance))
	require.Equal(t, []rack.ScalingTag{{Key: "team", Value: "web", Propagate: true}}, r.ownTags("new"))
	var zones []string
	for _, instance := range r.scalingOf("new").Instances {
		zones = append(zones, instance.Zone)
	}
	require.ElementsMatch(t, []string{"us-east-2a", "us-east-2b", "us-east-2c"}, zones)

	BeginUndo(&r.step)

	require.NoError(t, r.finish(Undo))
	require.Len(t, r.cluster.Groups(), 1)
	require.Empty(t, r.cluster.Templates())
}

func TestAnUpdateRetagsTheAutoScalingGroupAndItsUndoTakesThatBack(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sleeper)
	group := r.cluster.Groups()[0].Name
	before := r.ownTags(group)
	r.cluster.Inject(sandbox.Fault{Kind: sandbox.LostReply, Op: "CreateOrUpdateTags", Times: 2})
	r.start(group, UpdateGroup{
		Want:        rack.GroupUpdate{SetLabels: map[string]string{"team": "data"}},
		ScalingTags: map[string]string{"team": "data", "zone": "a"}, OldScalingTags: map[string]string{"team": "web", "cost": "7"},
	})
	require.Empty(t, r.warnings(Advance))
	require.Equal(t, []rack.ScalingTag{{Key: "team", Value: "data", Propagate: true}, {Key: "zone", Value: "a", Propagate: true}}, r.ownTags(group)[2:])

	BeginUndo(&r.step)

	require.Empty(t, r.warnings(Undo))
	require.Equal(t, before, r.ownTags(group))
	require.Empty(t, r.cluster.Groups()[0].Labels)
}

func TestAnAutoscalerFlagGetsItsGroupsRealName(t *testing.T) {
	r := newRig(t, sandbox.Options{}, sandbox.Spec{Autoscaler: true})
	group := r.cluster.Groups()[0]
	r.start(k8s.AutoscalerName, EditDeployment{Edit: k8s.DeploymentEdit{
		Container: k8s.AutoscalerName, Command: &[]string{"./cluster-autoscaler", "--nodes=1:5:" + PendingScalingGroup(group.Name)}, Args: &[]string{},
	}})
	require.NoError(t, r.finish(Advance))

	live, err := r.cluster.Kube.Deployment(k8s.SystemNamespace, k8s.AutoscalerName)
	require.NoError(t, err)
	require.Equal(t, []string{"./cluster-autoscaler", "--nodes=1:5:" + group.AutoScalingGroups[0]}, live.Containers[0].Command)
}
