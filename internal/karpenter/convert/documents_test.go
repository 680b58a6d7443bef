package convert

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

func poolManifest(name, class, more string) string {
	return fmt.Sprintf("---\napiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: %s}\nspec:\n  template:\n    spec:\n      nodeClassRef: {name: %s}\n      requirements: [%s]\n%s",
		name, class, amd64, more)
}

func classManifest(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func converted(t *testing.T, text string) (specs map[string]document.Map, notes string) {
	conversion, err := Convert(text)
	require.NoError(t, err)
	objects, err := karpenter.Render("my-rack", rack.Settings{Version: params.PerZoneCountSince, Values: conversion.Params})
	require.NoError(t, err)
	specs = map[string]document.Map{}
	for _, object := range objects {
		specs[object.ID()] = object.Spec
	}
	for _, note := range conversion.Notes {
		notes += note.Message + "\n"
	}
	return specs, notes
}

func TestSeveralPoolsAndTheirOverlays(t *testing.T) {
	specs, notes := converted(t, poolManifest("gpu", "rocket", "      taints: [{key: gpu, effect: NoSchedule}]\n")+poolManifest("apps", "linux", "")+poolManifest("system", "linux", "")+
		classManifest("rocket", "amiSelectorTerms: [{alias: bottlerocket@v1.40.0}]")+classManifest("linux", "amiSelectorTerms: [{alias: al2023@v20250915}], detailedMonitoring: true")+
		classManifest("spare", "")+`---
kind: NodeOverlay
metadata: {name: cheap}
spec: {priceAdjustment: -20%, wieght: 5, requirements: [{key: karpenter.sh/nodepool, operator: In, values: [apps, gpu]}]}`)
	require.Len(t, specs, 7)
	for _, shared := range []string{"workload", "system-pool"} {
		require.Equal(t, true, specs["EC2NodeClass/"+shared]["detailedMonitoring"])
	}
	require.NotNil(t, document.At(specs["NodePool/gpu"], "template", "spec", "taints"))
	disks := specs["EC2NodeClass/gpu"]["blockDeviceMappings"].([]any)
	require.Equal(t, "/dev/xvdb", document.At(disks[1], "deviceName"))
	require.Equal(t, true, document.At(disks[1], "ebs", "encrypted"))
	require.Equal(t, []any{"workload", "gpu"}, document.At(specs["NodeOverlay/cheap"]["requirements"].([]any)[0], "values"))
	for _, want := range []string{
		"NodePool apps is now pool workload, in karpenter_config.", "NodePool gpu: The source has no limits; the entry's cpu_limit",
		"EC2NodeClass spare is not carried", "NodeOverlay cheap: spec.wieght is not carried", "selects pool apps, which is now workload",
	} {
		require.Contains(t, notes, want)
	}
}

func TestAProblemNamesItsPoolAmongSeveral(t *testing.T) {
	_, err := Convert(poolManifest("a", "c", "") + poolManifest("b", "c", "  weight: 500\n"))
	require.ErrorContains(t, err, "NodePool b: spec.weight")
	_, err = Convert(poolManifest("a", "c", "") + poolManifest("a", "c", ""))
	require.ErrorContains(t, err, `two pools are named "a"`)
}

func TestThePoolsAnnotationWinsOverItsClassesKubelet(t *testing.T) {
	specs, notes := converted(t, poolManifest(`a, annotations: {`+kubeletAnnotation+`: '{"maxPods":42}'}`, "c", "")+classManifest("c", "kubelet: {podsPerCore: 2}"))
	require.Equal(t, document.Map{"maxPods": int64(42)}, specs["EC2NodeClass/workload"]["kubelet"])
	require.Contains(t, notes, "annotation wins")
}

func TestAnotherPoolsClassIsNotApplied(t *testing.T) {
	specs, notes := converted(t, poolManifest("a", "linux", "")+classManifest("win", "amiSelectorTerms: [{alias: windows2022@latest}]"))
	require.Equal(t, "al2023@latest", document.At(specs["EC2NodeClass/workload"]["amiSelectorTerms"].([]any)[0], "alias"))
	require.Contains(t, notes, "disk encryption")
}
