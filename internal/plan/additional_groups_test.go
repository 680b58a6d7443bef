package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

const (
	nodeList, buildList = "additional_node_groups_config", "additional_build_groups_config"

	batchEntry = `{"id":3,"type":"m5.large","min_size":2,"max_size":10,"label":"batch","dedicated":true}`
	buildEntry = `{"id":3,"type":"c5.large","label":"builds"}`
	batchGroup = "prod-additional-3-0123456789abcdef"
	batchFlag  = "--nodes=2:10:asg-" + batchGroup
	labelTag   = "k8s.io/cluster-autoscaler/node-template/label/convox.io/label"
)

func entries(list ...string) string { return nodeList + "=[" + strings.Join(list, ",") + "]" }

// batchWith is the node list with pairs of old and new text swapped in batchEntry.
func batchWith(edits ...string) string {
	return entries(strings.NewReplacer(edits...).Replace(batchEntry))
}

// withAdditional stores one entry for the node list and, if given, one for the build list, and adds their groups as Convox makes them.
func withAdditional(w *world, entry ...string) *world {
	for i, text := range entry {
		list, prefix := params.AdditionalNodeGroups, "prod-"
		if i == 1 {
			list, prefix = params.AdditionalBuildGroups, "prod-build-"
		}
		w.rack.Values[list.Name] = "[" + text + "]"
		e := list.Of(w.rack.Values)[0]
		group := w.newGroup(fmt.Sprintf("%sadditional-%d-0123456789abcdef", prefix, e.ID), e.Type, e.MinSize)
		group.Sizes.Max, group.Labels["convox.io/label"], group.Subnets = e.MaxSize, e.Label, nil
		group.CapacityType, group.Template.ImageID, group.Template.Tags = rack.CapacityType(e.CapacityType), e.AMI, e.Tags
		for _, zone := range w.rack.SystemZones {
			group.Subnets = append(group.Subnets, zone.Subnets...)
		}
		if e.Disk > 0 {
			group.Template.Disk = e.Disk
		}
		if e.AMI != "" {
			group.AMIType, group.Template.HasUserData = "CUSTOM", true
		}
		if e.Dedicated {
			group.Taints = []k8s.Taint{{Key: "dedicated-node", Value: e.Label, Effect: "NoSchedule"}}
		}
		if i == 1 {
			group.Labels["convox-build"], group.Taints = "true", []k8s.Taint{{Key: "dedicated", Value: "build", Effect: "NoSchedule"}}
		}
		w.add(group)
	}
	return w
}

// batchWorld is a Karpenter rack whose autoscaler has the one additional group, which is group 3.
func batchWorld(t *testing.T) *world {
	w := withAdditional(karpenterWorld(t), batchEntry)
	w.runAutoscaler(1, batchFlag)
	return w
}

// autoscalerAfter is the last edit of the autoscaler, as its replicas if they change and then its command line.
func autoscalerAfter(p plan.Plan) (words []string) {
	for _, step := range p.Steps {
		if change, ok := steps.SpecOf(step).(*steps.EditDeployment); ok && step.Target == k8s.AutoscalerName {
			words = slices.Concat(*change.Edit.Command, *change.Edit.Args)
			if change.Edit.Replicas != nil {
				words = slices.Insert(words, 0, fmt.Sprint(*change.Edit.Replicas))
			}
		}
	}
	return words
}

func TestAdditionalGroupsAreAdoptedWithNoDrift(t *testing.T) {
	const full = `{"id":7,"type":"g5.xlarge","disk":200,"capacity_type":"SPOT","min_size":0,"max_size":4,"label":"gpu","dedicated":true,"ami_id":"ami-1","tags":"own=1"}`
	w := withAdditional(classicWorld(t), full, buildEntry)
	w.editTemplates(func(template *rack.Template) {
		own := template.Tags
		template.Tags = pairs("Name=prod", "Rack=prod", "team=a")
		maps.Copy(template.Tags, own)
	})
	require.Empty(t, w.adopt())
	require.Equal(t, rack.Values{nodeList: "[" + full + "]", buildList: "[" + buildEntry + "]", "tags": "team=a"}, w.rack.Values)
	require.Empty(t, w.drifted())
	require.Equal(t, rack.RoleAdditional, plan.Groups(w.rack, w.cluster)[4].Kind)
}

func TestAListThatCannotBeAdoptedLeavesItsGroupsAlone(t *testing.T) {
	for name, edit := range map[string]func(w *world, group *rack.NodeGroup){
		"no label":                    func(_ *world, group *rack.NodeGroup) { group.Labels = nil },
		"several types":               func(_ *world, group *rack.NodeGroup) { group.InstanceTypes = []string{"m5.large", "m5a.large"} },
		"shared, but under Karpenter": func(_ *world, group *rack.NodeGroup) { group.Taints = nil },
		"two with one id": func(w *world, group *rack.NodeGroup) {
			twin := *group
			twin.Name = "prod-additional-3-ffffffffffffffff"
			w.add(twin)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := batchWorld(t)
			edit(w, &w.cluster.Groups[3])
			require.Equal(t, []string{"not_adopted"}, w.adopt())
			require.Equal(t, []string{nodeList}, w.rack.Unmanaged)
			require.Empty(t, w.reconcile().Steps)
		})
	}
}

func TestANewAdditionalGroupSpansTheZonesAndStartsTheAutoscaler(t *testing.T) {
	w := karpenterWorld(t, "karpenter_node_disk=20")
	w.editTemplates(hardened)
	w.rack.Unmanaged = launchParams
	w.runAutoscaler(0, "--node-group-auto-discovery=asg:tag=x")

	p := w.set(batchWith("m5.large", "g5.xlarge"))

	require.Equal(t, []string{"create_node_group", "edit_deployment cluster-autoscaler"}, outline(p))
	made := creations(t, p)[0]
	group := made.Group
	require.Regexp(t, `^prod-additional-3-[0-9a-f]{16}$`, group.Name)
	require.Len(t, group.Subnets, 3)
	require.Equal(t, rack.Sizes{Min: 2, Desired: 2, Max: 10}, group.Sizes)
	require.Equal(t, "AL2023_x86_64_NVIDIA", group.AMIType)
	require.Equal(t, []k8s.Taint{{Key: "dedicated-node", Value: "batch", Effect: "NoSchedule"}}, group.Taints)
	require.Equal(t, pairs("convox.io/label=batch"), group.Labels)
	require.Equal(t, []bool{true, false}, []bool{group.Template.Encrypted, group.Template.HasUserData})
	require.Equal(t, pairs(labelTag+"=batch", "team=a"), made.ScalingTags)
	require.Equal(t, []string{"1", "--nodes=2:10:" + steps.PendingScalingGroup(group.Name)}, autoscalerAfter(p))
	require.Equal(t, 2, p.NodesAdded)
	require.Positive(t, *p.Cost.Hourly)
}

func TestANewAdditionalGroupHasTheGuardsOfTheOthers(t *testing.T) {
	w := classicWorld(t)
	require.Equal(t, []string{"node_increase"}, riskCodes(w.set(batchWith(":2,", ":60,", ":10,", ":60,")).Risks))
	require.Equal(t, []string{"unknown_instance_type"}, codes(w.set(batchWith("m5.large", "m5.lage")).Blockers))
	require.Contains(t, codes(w.set(batchWith()).Warnings), "autoscaler_missing")
	w.cluster.GroupQuota = 3
	require.Equal(t, []string{"group_quota"}, codes(w.set(batchWith()).Blockers))
}

func TestANewAdditionalGroupLeavesOutAZoneThatLacksItsType(t *testing.T) {
	w := classicWorld(t)
	instance, _ := w.cluster.InstanceType("m5.large")
	instance.Zones = instance.Zones[:2]
	w.cluster.InstanceTypes = []rack.InstanceType{instance}
	require.Len(t, creations(t, w.set(batchWith()))[0].Group.Subnets, 2)

	w.cluster.InstanceTypes[0].Zones = nil
	require.Equal(t, []string{"instance_type_not_offered"}, codes(w.set(batchWith()).Blockers))
}

func TestAnAdditionalGroupIsResizedWithItsFlagAndNeverLowered(t *testing.T) {
	w := batchWorld(t)
	w.run(3, 6)
	require.Empty(t, w.drifted())

	p := w.set(batchWith(":2,", ":1,", ":10,", ":8,"))
	require.Equal(t, []string{"update_node_group", "edit_deployment cluster-autoscaler"}, outline(p))
	require.Equal(t, rack.GroupUpdate{Min: new(1), Max: new(8)}, w.cluster.Groups[3].Toward(specOf[steps.UpdateGroup](t, p.Steps[0]).Want))
	require.Equal(t, []string{"--nodes=1:8:asg-" + batchGroup}, autoscalerAfter(p))

	require.Equal(t, []string{"max_below_running_size"}, codes(w.set(batchWith(":10,", ":5,")).Blockers))
	require.Equal(t, []string{"max_below_running_size"}, codes(w.set(batchWith(":10,", ":5,", "m5.large", "m5.xlarge")).Blockers))
}

func TestARelabelIsInPlaceAndARiskOnlyForPinnedPods(t *testing.T) {
	w := batchWorld(t)
	w.report()
	p := w.set(batchWith("batch", "jobs"))
	require.Equal(t, []string{"update_node_group"}, outline(p))
	require.Empty(t, p.Risks)
	update := specOf[steps.UpdateGroup](t, p.Steps[0])
	after := w.cluster.Groups[3].Updated(update.Want)
	require.Equal(t, "jobs", after.Labels["convox.io/label"])
	require.Equal(t, []k8s.Taint{{Key: "dedicated-node", Value: "jobs", Effect: "NoSchedule"}}, after.Taints)
	require.Equal(t, []map[string]string{{labelTag: "batch"}, {labelTag: "jobs"}}, []map[string]string{update.OldScalingTags, update.ScalingTags})

	needs := requiring("convox.io/label", "batch")
	needs.Tolerations = []corev1.Toleration{{Key: "dedicated-node", Operator: "Exists"}}
	w.deploy("worker", needs, "node-3-0")
	require.Equal(t, []string{"relabels_group"}, riskCodes(w.set(batchWith("batch", "jobs")).Risks))
	require.Empty(t, w.set(entries(strings.Replace(batchEntry, "batch", "jobs", 1), strings.Replace(batchEntry, ":3,", ":4,", 1))).Risks, "a new group has the label")
	require.Contains(t, codes(w.set(nodeList+"=").Blockers), "pod_pinned")
	require.Empty(t, w.set(batchWith("m5.large", "m5.xlarge")).Blockers)
}

func TestAnAdditionalGroupIsReplacedAtItsRunningSize(t *testing.T) {
	w := batchWorld(t)
	w.run(3, 6)
	w.cluster.Groups[3].Role = "narrow"

	p := w.set(batchWith("m5.large", "m6g.large"))

	require.Equal(t, []string{"create_node_group", "edit_deployment cluster-autoscaler", "drain_nodes", "delete_node_group"}, outline(p))
	require.Equal(t, []string{"architecture_change"}, riskCodes(p.Risks))
	require.Empty(t, w.set(batchWith("m5.large", "m5.xlarge")).Risks)
	group := creations(t, p)[0].Group
	require.Equal(t, []any{rack.Sizes{Min: 2, Desired: 6, Max: 10}, "narrow", "AL2023_ARM_64_STANDARD"}, []any{group.Sizes, group.Role, group.AMIType})
	require.Equal(t, []string{"--nodes=2:10:" + steps.PendingScalingGroup(group.Name)}, autoscalerAfter(p))
	require.Equal(t, []rack.Successor{{Group: group.Name, Nodes: 2, Of: batchGroup}}, p.Steps[2].Successors)
}

func TestAnEntryGainsChangesAndLosesItsImage(t *testing.T) {
	withImage := func(image string) string { return strings.Replace(batchEntry, "}", `,"ami_id":"`+image+`"}`, 1) }
	for name, c := range map[string]struct {
		from, to, image, amiType, version string
	}{
		"gains":   {batchEntry, withImage("ami-1"), "ami-1", "CUSTOM", ""},
		"changes": {withImage("ami-1"), strings.Replace(withImage("ami-2"), "m5.", "m6g.", 1), "ami-2", "CUSTOM", ""},
		"loses":   {withImage("ami-1"), strings.Replace(batchEntry, "m5.", "m6g.", 1), "", "AL2023_ARM_64_STANDARD", "1.34"},
	} {
		t.Run(name, func(t *testing.T) {
			p := withAdditional(classicWorld(t), c.from).set(entries(c.to))
			group := creations(t, p)[0].Group
			require.Equal(t, []string{c.image, c.amiType, c.version, ""}, []string{group.Template.ImageID, group.AMIType, group.KubernetesVersion, group.ReleaseVersion})
			require.Equal(t, name == "loses", slices.Contains(codes(p.Warnings), "user_data_lost"))
		})
	}
}

func TestRemovingTheLastAdditionalGroupStopsTheAutoscaler(t *testing.T) {
	p := batchWorld(t).set(nodeList + "=")
	require.Equal(t, []string{"edit_deployment cluster-autoscaler", "drain_nodes", "delete_node_group"}, outline(p))
	require.Equal(t, []string{"removes_group"}, riskCodes(p.Risks))
	require.Equal(t, []string{"0"}, autoscalerAfter(p))
	require.Equal(t, []rack.Successor{{Pool: "workload"}}, p.Steps[1].Successors)
}

func TestAnAutoscalerThatDiscoversGroupsIsNotEdited(t *testing.T) {
	w := withAdditional(classicWorld(t, "karpenter_auth_mode=true"), batchEntry, buildEntry)
	w.runAutoscaler(1, "--node-group-auto-discovery=asg:tag=x")
	require.Equal(t, []string{"create_node_group", "cap_node_group", "drain_nodes", "delete_node_group"}, outline(w.set(batchWith("m5.large", "m5.xlarge"))))
	require.Equal(t, []string{batchFlag}, autoscalerAfter(w.set("karpenter_enabled=true")), "a build group gets no flag")
	require.Equal(t, []string{"--nodes=2:20:asg-" + batchGroup}, autoscalerAfter(w.set("karpenter_enabled=true", batchWith(":10,", ":20,"))))
}

func TestTheDriftOfAnAdditionalGroupIsReconciled(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(w *world)
		fields []string
	}{
		"label":   {func(w *world) { w.cluster.Groups[3].Labels["convox.io/label"] = "x" }, []string{"labels.convox.io/label"}},
		"size":    {func(w *world) { w.cluster.Groups[3].Sizes.Max = 11 }, []string{"max_size"}},
		"flag":    {func(w *world) { w.runAutoscaler(1, "--nodes=1:5:asg-"+batchGroup) }, []string{"nodes." + batchGroup}},
		"stopped": {func(w *world) { w.runAutoscaler(0, batchFlag) }, []string{"replicas"}},
		"missing": {func(w *world) { w.run(3, 0); w.cluster.Groups = w.cluster.Groups[:3] }, []string{"exists"}},
		"extra":   {func(w *world) { delete(w.rack.Values, nodeList) }, []string{"exists"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := batchWorld(t)
			c.edit(w)
			require.Equal(t, c.fields, w.drifted())
			p, reconcile := w.reconcile(), rack.Request{Kind: rack.KindReconcile}
			require.NotEmpty(t, p.Steps)
			require.Equal(t, name == "extra", slices.Contains(riskCodes(p.Risks), "removes_group"))
			queue := w.queued(reconcile)
			queue.Live.Risks = p.Risks
			require.Empty(t, w.behind(queue, reconcile).Steps)
		})
	}
}

func TestAPlanBehindAQueueSeesItsAdditionalGroups(t *testing.T) {
	w := karpenterWorld(t)
	w.runAutoscaler(0, "./cluster-autoscaler")
	queue := w.queued(setting(batchWith()))
	require.Empty(t, w.behind(queue, rack.Request{Kind: rack.KindReconcile}).Steps)
	require.Equal(t, []string{"update_node_group", "edit_deployment cluster-autoscaler"}, outline(w.behind(queue, setting(batchWith(":10,", ":20,")))))
	require.Equal(t, 2, w.behind(queue, setting(nodeList+"=")).NodesRemoved)
}

func TestUnmanagedAdditionalGroupsAreOthers(t *testing.T) {
	w := batchWorld(t)
	delete(w.rack.Values, nodeList)
	w.rack.Unmanaged = []string{nodeList}
	require.Equal(t, rack.RoleOther, plan.Groups(w.rack, w.cluster)[3].Kind)
	require.Empty(t, w.reconcile().Steps)
	require.Len(t, creations(t, w.set("ebs_volume_encryption_enabled=true")), 3)

	p := w.set(batchWith())
	require.Empty(t, p.Blockers)
	require.Empty(t, p.Steps, "an entry that describes the live group takes it over")
	for _, word := range []string{nodeList + "=", batchWith(":3,", ":4,"), batchWith("m5.large", "m5.xlarge")} {
		p := w.set(word)
		require.NotZero(t, len(p.Risks)+len(p.Blockers), word)
	}
}

func TestUnlistedGroupsThatShareAnIDAreBothRemovedAfterConfirmation(t *testing.T) {
	w := withAdditional(classicWorld(t), `{"id":0,"type":"m5.large","ami_id":"ami-1"}`)
	twin := w.cluster.Groups[3]
	twin.Name = "prod-additional-0-ffffffffffffffff"
	w.add(twin)
	delete(w.rack.Values, nodeList)
	require.Empty(t, w.set("node_max_unavailable_percentage=0").Steps)
	require.Equal(t, []string{"removes_group", "removes_group"}, riskCodes(w.set(nodeList+"=").Risks))
}

func TestAnEntrysTagsLeaveUnmanagedRackTagsAlone(t *testing.T) {
	w := withAdditional(classicWorld(t), `{"id":0,"type":"m5.large","tags":"old=1"}`)
	w.rack.Unmanaged = []string{"tags"}
	w.cluster.Groups[3].Template.Tags = pairs("team=a", "old=1")
	require.Empty(t, w.drifted())
	made := creations(t, w.set(entries(`{"id":0,"type":"m5.large","tags":"new=1"}`)))[0]
	require.Equal(t, pairs("team=a", "new=1"), made.Group.Template.Tags)
}

func TestTheTwoListsDoNotShareIDsAndANewBuildGroupKeepsTheBuildRole(t *testing.T) {
	w := withAdditional(classicWorld(t), batchEntry, buildEntry)
	w.cluster.Groups[4].Role = "build-nodes"
	p := w.set(buildList + `=[{"id":4,"type":"c5.xlarge"}]`)
	group := creations(t, p)[0].Group
	require.Regexp(t, `^prod-build-additional-4-[0-9a-f]{16}$`, group.Name)
	require.Equal(t, "build-nodes", group.Role)
	require.Subset(t, group.Labels, pairs("convox-build=true", "convox.io/label=custom-build"))
	require.Equal(t, []string{"create_node_group", "drain_nodes", "delete_node_group"}, outline(p))
	require.Equal(t, w.cluster.Groups[4].Name, p.Steps[2].Target)
}

func TestARollTakesTheAdditionalGroupsLast(t *testing.T) {
	w := batchWorld(t)
	for i := range w.cluster.Groups {
		w.cluster.Groups[i].LatestRelease = "1.34.2-20251201"
	}
	planned := w.plan(rack.Request{Kind: rack.KindRoll}).Steps
	require.Len(t, planned, 4)
	require.Equal(t, batchGroup, planned[3].Target)
}

func TestATrimTakesAnAdditionalGroupOnlyIfNoAutoscalerHasIt(t *testing.T) {
	w := batchWorld(t).running(1, 1, 1, 5)
	p := w.plan(trimming())
	require.Zero(t, p.NodesRemoved)
	require.Contains(t, message(t, p.Warnings, "autoscaler_manages"), batchGroup)

	w.cluster.Autoscaler = nil
	require.Equal(t, 3, w.plan(trimming()).NodesRemoved)
	require.Equal(t, 4, w.plan(withTrim(batchWith(":2,", ":1,"))).NodesRemoved)
}

func TestAGroupWhoseUserDataHidesItsNameIsNotCopied(t *testing.T) {
	w := withAdditional(classicWorld(t), `{"id":0,"type":"m5.large","ami_id":"ami-1"}`)
	w.cluster.Groups[3].Template.HidesGroupName = true
	require.Equal(t, []string{"user_data_encoded"}, codes(w.set("node_disk=40").Blockers))
	require.Len(t, creations(t, w.set(entries(`{"id":0,"type":"m5.large"}`))), 1, "the user data goes with the image")
}

func TestAnAdditionalBuildGroupNeedsNodesOfItsArchitecture(t *testing.T) {
	const armEntry, mismatch = `{"id":3,"type":"c6g.large","label":"builds"}`, "architecture_mismatch"
	armBuilds := buildList + "=[" + armEntry + "]"
	classic := func(entry ...string) func(*testing.T) *world {
		return func(t *testing.T) *world { return withAdditional(classicWorld(t), entry...) }
	}
	for name, c := range map[string]struct {
		world    func(*testing.T) *world
		request  []string
		blockers []string
	}{
		"a new group":           {classic(), []string{armBuilds}, []string{mismatch}},
		"a new type":            {classic(batchEntry, buildEntry), []string{armBuilds}, []string{mismatch}},
		"a new node_type":       {classic(batchEntry, buildEntry), []string{"node_type=m6g.large", batchWith("m5.", "m6g.")}, []string{mismatch}},
		"beside a node group":   {classic(), []string{armBuilds, batchWith("m5.", "m6g.")}, nil},
		"beside a pool":         {func(t *testing.T) *world { return karpenterWorld(t, "karpenter_arch=amd64,arm64") }, []string{armBuilds}, nil},
		"an existing mismatch":  {classic(batchEntry, armEntry), []string{"node_disk=40"}, nil},
		"moving all the groups": {classic(batchEntry, buildEntry), []string{"node_type=m6g.large", armBuilds}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.blockers, codes(c.world(t).set(c.request...).Blockers))
		})
	}
}

func TestTheFlagOfADeletedAdditionalGroupIsDropped(t *testing.T) {
	const uuid = "-d6c0a1f2-3b4c-5d6e-7f80-91a2b3c4d5e6"
	const stale, theirs = "--nodes=2:10:eks-" + batchGroup + uuid, "--nodes=1:2:eks-other-additional-3-0123456789abcdef" + uuid
	w := karpenterWorld(t, batchWith())
	w.runAutoscaler(1, stale)
	require.Equal(t, []string{"exists", "nodes." + batchGroup}, w.drifted())
	p := w.reconcile()
	require.Equal(t, []string{"--nodes=2:10:" + steps.PendingScalingGroup(creations(t, p)[0].Group.Name)}, autoscalerAfter(p))
	require.Equal(t, []string{"0"}, autoscalerAfter(w.set(nodeList+"=")))

	delete(w.rack.Values, nodeList)
	off := autoscalerAfter(w.set("karpenter_enabled=false"))
	require.Contains(t, off, "--balance-similar-node-groups")
	require.NotContains(t, off, stale)

	w.cluster.Autoscaler.Containers[0].Args = []string{theirs}
	require.Equal(t, []string{theirs}, autoscalerAfter(w.reconcile()))
	w.rack.Unmanaged = []string{nodeList}
	require.Empty(t, w.drifted())
}
