package cloud_test

import (
	"encoding/base64"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
	"github.com/rackd/rackd/internal/sandbox/kubesim"
)

const customGroup = "my-rack-additional-0-a1b2c3d4e5f60718"

// hardened is a rack with every launch setting set, and an additional group with an image of its own.
var hardened = sandbox.Spec{Convox: "3.25.7", Zones: 1, Values: rack.Values{
	"node_disk": "200", "node_volume_iops": "80000", "node_volume_throughput": "1000", "ebs_volume_encryption_enabled": "true",
	"imds_http_tokens": "required", "imds_http_hop_limit": "2", "imds_tags_enable": "true", "key_pair_name": "ops",
	"tags": "team=web,cost=7", "user_data": "echo $HOME",
	"additional_node_groups_config": `[{"type":"m5.large","ami_id":"ami-0123456789abcdef0"}]`,
}}

func (a account) template(group string) rack.Template {
	a.Helper()
	template, err := a.AWS.Template(a.Context(), *a.group(group).Template)
	require.NoError(a, err)
	return template
}

// copyOf makes a copy with that name, requires that it reads back as it was returned, and gives its contents too.
func (a account) copyOf(source rack.Template, name string, edit func(*rack.Template)) (rack.Template, map[string]string) {
	a.Helper()
	want := source
	want.ID, want.Name, want.Tags = "", name, maps.Clone(source.Tags)
	edit(&want)
	copied, err := a.AWS.CopyTemplate(a.Context(), source, want, uuid.NewString())
	require.NoError(a, err)
	read, err := a.AWS.Template(a.Context(), rack.Template{Name: name, Device: want.Device})
	require.NoError(a, err)
	require.Equal(a, read, copied)
	return copied, a.cluster.Templates()[name]
}

// requireJoins requires that a group with the template, and named after it, gets its node.
func (a account) requireJoins(template rack.Template) {
	a.Helper()
	group := a.group(groupA)
	group.Name, group.Template = template.Name, &template
	require.NoError(a, a.AWS.CreateGroup(a.Context(), group, uuid.NewString()))
	require.Empty(a, a.group(group.Name).Issues)
	require.Len(a, a.cluster.Nodes(group.Name), 1)
}

// userDataParts are the bodies of a template's MIME parts.
func userDataParts(t *testing.T, contents map[string]string) (bodies []string) {
	t.Helper()
	message, err := mail.ReadMessage(base64.NewDecoder(base64.StdEncoding, strings.NewReader(contents["UserData"])))
	require.NoError(t, err)
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	require.NoError(t, err)
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	part, err := parts.NextPart()
	for ; err == nil; part, err = parts.NextPart() {
		body, err := io.ReadAll(part)
		require.NoError(t, err)
		bodies = append(bodies, string(body))
	}
	require.ErrorIs(t, err, io.EOF)
	return bodies
}

func TestEachLaunchSettingIsReadAndChangesAlone(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, hardened)
	source := a.template(groupA)
	require.Equal(t, rack.Template{
		ID: source.ID, Name: source.Name, Version: "1", InstanceType: "t3.small", Disk: 200, VolumeType: "gp3", Encrypted: true, IOPS: 80000, Throughput: 1000,
		IMDSTokens: "required", IMDSHopLimit: 2, IMDSTags: true, KeyPair: "ops", HasUserData: true,
		Tags: map[string]string{"Name": "my-rack", "Rack": "my-rack", "cost": "7", "team": "web"},
	}, source)

	const disk, imds = "BlockDeviceMapping.1.Ebs.", "MetadataOptions."
	for name, c := range map[string]struct {
		edit    func(*rack.Template)
		changed map[string]string // an empty value is a removal
	}{
		"nothing":     {func(*rack.Template) {}, nil},
		"tokens":      {func(t *rack.Template) { t.IMDSTokens = "optional" }, map[string]string{imds + "HttpTokens": "optional"}},
		"hops":        {func(t *rack.Template) { t.IMDSHopLimit = 1 }, map[string]string{imds + "HttpPutResponseHopLimit": "1"}},
		"imds-tags":   {func(t *rack.Template) { t.IMDSTags = false }, map[string]string{imds + "InstanceMetadataTags": "disabled"}},
		"encryption":  {func(t *rack.Template) { t.Encrypted = false }, map[string]string{disk + "Encrypted": "false"}},
		"no-key":      {func(t *rack.Template) { t.KeyPair = "" }, map[string]string{"KeyName": ""}},
		"user-data":   {func(t *rack.Template) { t.HasUserData = false }, map[string]string{"UserData": ""}},
		"throughput":  {func(t *rack.Template) { t.Throughput = 500 }, map[string]string{disk + "Throughput": "500"}},
		"no-iops":     {func(t *rack.Template) { t.IOPS, t.Throughput = 0, 750 }, map[string]string{disk + "Iops": "", disk + "Throughput": "750"}},
		"less-disk":   {func(t *rack.Template) { t.Disk, t.IOPS = 50, 25000 }, map[string]string{disk + "VolumeSize": "50", disk + "Iops": "25000"}},
		"larger-disk": {func(t *rack.Template) { t.Disk = 300 }, map[string]string{disk + "VolumeSize": "300"}},
	} {
		want := a.cluster.Templates()[source.Name]
		maps.Copy(want, c.changed)
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		copied, contents := a.copyOf(source, name, c.edit)
		require.Equal(t, want, contents, name)
		a.requireJoins(copied)
	}
}

func TestAChangeOfTagsReachesEveryKindOfResource(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, hardened)
	copied, contents := a.copyOf(a.template(groupA), "retagged", func(t *rack.Template) {
		delete(t.Tags, "cost")
		t.Tags["team"], t.Tags["env"] = "data", "prod"
	})
	require.Equal(t, map[string]string{"Name": "my-rack", "Rack": "my-rack", "env": "prod", "team": "data"}, copied.Tags)
	count := map[string]int{}
	for _, value := range contents {
		count[value]++
	}
	require.Equal(t, []int{4, 4, 0, 0}, []int{count["data"], count["prod"], count["web"], count["cost"]})

	_, contents = a.copyOf(copied, "untagged", func(t *rack.Template) { t.Tags = nil })
	require.NotContains(t, contents, "TagSpecification.1.ResourceType")
}

func TestATemplateIsMadeFromNothing(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1})
	want := rack.Template{
		InstanceType: "m5.large", Disk: 40, VolumeType: "gp3", Encrypted: true, IOPS: 4000, Throughput: 250,
		IMDSTokens: "required", IMDSHopLimit: 2, IMDSTags: true, KeyPair: "ops", Tags: map[string]string{"team": "web"}, Name: "first",
	}
	made, contents := a.copyOf(rack.Template{}, want.Name, func(t *rack.Template) { *t = want })
	want.ID, want.Version = made.ID, "1"
	require.Equal(t, want, made)
	require.Equal(t, []string{"enabled", "volume"}, []string{contents["MetadataOptions.HttpEndpoint"], contents["TagSpecification.2.ResourceType"]})
	a.requireJoins(made)
}

func TestTurningEncryptionOffDropsTheKey(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1})
	_, err := ec2.NewFromConfig(a.sandbox.AWSConfig()).CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("keyed"),
		LaunchTemplateData: &types.RequestLaunchTemplateData{BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{
			DeviceName: new("/dev/xvda"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{Encrypted: new(true), KmsKeyId: new("key")},
		}}},
	})
	require.NoError(t, err)
	copied, _ := a.copyOf(rack.Template{Name: "keyed", Encrypted: true}, "plain", func(t *rack.Template) { t.Encrypted = false })
	a.requireJoins(copied)
}

func TestACustomImageJoinsTheGroupOfItsCopy(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, hardened)
	source := a.template(customGroup)
	copied, contents := a.copyOf(source, "my-rack-additional-0-new", func(*rack.Template) {})
	before := userDataParts(t, a.cluster.Templates()[source.Name])
	require.Contains(t, before[0], customGroup)
	require.Equal(t, []string{strings.ReplaceAll(before[0], customGroup, copied.Name), before[1]}, userDataParts(t, contents))
	a.requireJoins(copied)
}

func TestAGroupThatGainsAnImageGetsUserDataToJoinWith(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, hardened)
	cluster, err := a.AWS.Cluster(t.Context())
	require.NoError(t, err)
	for name, c := range map[string]struct {
		source rack.Template
		keep   bool
		rest   []string
	}{
		"from-nothing": {rack.Template{}, false, []string{}},
		"script-kept":  {a.template(groupA), true, []string{"#!/bin/bash\necho $HOME"}},
		"script-gone":  {a.template(customGroup), false, []string{}},
	} {
		copied, contents := a.copyOf(c.source, name, func(t *rack.Template) { t.ImageID, t.HasUserData = "ami-0fedcba9876543210", c.keep })
		parts := userDataParts(t, contents)
		require.Equal(t, c.rest, parts[1:], name)
		var config struct {
			Spec struct {
				Cluster struct {
					Name, APIServerEndpoint, CIDR string
					CertificateAuthority          []byte
				}
				Kubelet struct{ Flags []string }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(parts[0]), &config))
		joins := config.Spec.Cluster
		require.Equal(t, []any{"my-rack", cluster.Endpoint, "172.20.0.0/16", cluster.CA}, []any{joins.Name, joins.APIServerEndpoint, joins.CIDR, joins.CertificateAuthority})
		require.Equal(t, []string{"--node-labels=eks.amazonaws.com/nodegroup=" + name}, config.Spec.Kubelet.Flags)
		a.requireJoins(copied)
	}
}

func TestAGroupKeepsItsRepairLimitsWarmPoolAndStrategy(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1})
	want := a.group(groupA)
	want.Name, want.UpdateStrategy, want.NodeRepair = "tuned", "MINIMAL", true
	want.WarmPool = &rack.WarmPool{Enabled: true, MinSize: new(0), MaxPrepared: new(4), State: "Stopped", ReuseOnScaleIn: true}
	want.RepairConfig = &rack.RepairConfig{MaxUnhealthyPercent: 30, MaxParallelCount: 2, Overrides: []rack.RepairOverride{
		{Condition: "NetworkingReady", Reason: "InterfaceNotUp", WaitMinutes: 20, Action: "Reboot"},
	}}
	require.NoError(t, a.AWS.CreateGroup(t.Context(), want, uuid.NewString()))
	a.update(want.Name, a.group(want.Name).Toward(rack.GroupUpdate{Pace: &rack.Pace{Percent: 50}}))

	got := a.group(want.Name)
	require.Equal(t, []any{50, "MINIMAL", true, want.RepairConfig, want.WarmPool},
		[]any{got.MaxUnavailablePercent, got.UpdateStrategy, got.NodeRepair, got.RepairConfig, got.WarmPool})
}

func TestConvoxIsFoundWithItsVersion(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Convox: "3.24.9", Zones: 1})
	found := func() []any {
		seen := a.observe(rack.Scope{Convox: true})
		return []any{seen.Convox, seen.ConvoxVersion}
	}
	require.Equal(t, []any{true, "3.24.9"}, found())

	remove := a.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "get deployments"})
	require.Equal(t, []any{true, "3.24.9"}, found(), "the list shows it too")
	allowList := a.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "list deployments"})
	require.Equal(t, []any{false, ""}, found())
	allowList()
	remove()
	remove = a.cluster.Inject(sandbox.Fault{Kind: sandbox.ServerError, Op: "get deployments"})
	_, err := cloud.Observe(t.Context(), a.Conn, rack.Scope{Convox: true})
	require.True(t, cloud.Is(err, cloud.Transient), "an outage must not read as no Convox: %v", err)
	remove()

	api := kubesim.Workload{Namespace: "my-rack-system", Name: "api", Container: k8s.Container{Image: "registry:5000/convox:dev-branch"}}
	require.NoError(t, a.cluster.Kube.PutWorkload(api))
	require.Equal(t, []any{false, ""}, found(), "someone else's api")
	api.Labels = map[string]string{"system": "convox"}
	require.NoError(t, a.cluster.Kube.PutWorkload(api))
	require.Equal(t, []any{true, ""}, found())
	require.NoError(t, a.cluster.Kube.RemoveWorkload(api))
	require.Equal(t, []any{false, ""}, found())
}

func TestSchedulesAreObservedPageByPageUnlessDenied(t *testing.T) {
	a := newAccount(t, sandbox.Options{PageSize: 1}, sandbox.Spec{Convox: "3.25.7", Zones: 1, Values: rack.Values{
		"schedule_rack_scale_down": "0 20 * * 1-5", "schedule_rack_scale_up": "0 6 * * 1-5",
	}})
	require.Equal(t, []rack.ScheduledAction{
		{Name: "scaledown0", Min: new(0), Desired: new(0), Max: new(0), Recurrence: "0 20 * * 1-5", TimeZone: "UTC"},
		{Name: "scaleup0", Min: new(1), Desired: new(1), Max: new(100), Recurrence: "0 6 * * 1-5", TimeZone: "UTC"},
	}, a.observe(rack.Scope{Schedules: true}).ScalingGroups[groupA].Schedules)

	require.NoError(t, a.cluster.RunSchedule("scaledown"))
	require.Equal(t, rack.Sizes{}, a.group(groupA).Sizes)
	require.Empty(t, a.nodes(groupA))
	require.NoError(t, a.cluster.RunSchedule("scaleup"))
	require.Len(t, a.nodes(groupA), 1)

	a.cluster.Inject(sandbox.Fault{Kind: sandbox.AccessDenied, Op: "DescribeScheduledActions"})
	seen := a.observe(rack.Scope{Schedules: true, ScalingGroups: true})
	require.Equal(t, []any{true, false, 100}, []any{seen.SchedulesDenied, seen.ScalingGroupsDenied, seen.ScalingGroups[groupA].Sizes.Max})
}

func TestTheSandboxRefusesTagsSchedulesAndGroupsThatAWSWould(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Zones: 1})
	ctx, scaling := t.Context(), a.scalingGroupA().Name
	create := func(edit func(*rack.NodeGroup)) error {
		group := a.group(groupA)
		group.Name = "new"
		edit(&group)
		return a.AWS.CreateGroup(ctx, group, uuid.NewString())
	}
	_, hops := a.AWS.CopyTemplate(ctx, rack.Template{}, rack.Template{Name: "far", IMDSHopLimit: 65}, uuid.NewString())
	for message, err := range map[string]error{
		"starts with aws:":   a.AWS.TagScalingGroup(ctx, scaling, []rack.ScalingTag{{Key: "aws:x"}}),
		"name not found":     a.AWS.TagScalingGroup(ctx, "missing", []rack.ScalingTag{{Key: "team"}}),
		"at least one of":    a.AWS.PutSchedule(ctx, scaling, rack.ScheduledAction{Name: "a", Recurrence: "0 6 * * *"}),
		"is invalid":         a.AWS.PutSchedule(ctx, scaling, rack.ScheduledAction{Name: "a", Min: new(1), Recurrence: "daily"}),
		"in the past":        a.AWS.PutSchedule(ctx, scaling, rack.ScheduledAction{Name: "a", Min: new(1), Start: time.Now().Add(-time.Hour)}),
		"from 1 to 64":       hops,
		"does not exist":     create(func(g *rack.NodeGroup) { g.Subnets = []string{"subnet-0123"} }),
		"Cross-account pass": create(func(g *rack.NodeGroup) { g.Role = "arn:aws:iam::999999999999:role/nodes" }),
	} {
		require.ErrorContains(t, err, message)
	}
}
