package foresight

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/amifamily/bootstrap/mime"
	"github.com/pelletier/go-toml/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
)

// roomForLabels is about the most that a node's labels and taints, and its cluster's names, add to user data.
const roomForLabels = 1500

var callsBootstrap = regexp.MustCompile(`(?m)^[^#\n]*/etc/eks/bootstrap\.sh`)

// userDataFindings read what Karpenter makes of the user data. They quote none of its values, which viewers must not see.
func (p *pool) userDataFindings() (findings []finding) {
	own := ptr.Deref(p.class.UserData, "")
	if strings.TrimSpace(own) == "" || p.family() == awsv1.AMIFamilyCustom {
		return nil
	}
	merged, err := karpenter.UserData(p.class)
	if err != nil {
		return []finding{newFinding("user_data_unreadable", p.id(), "Karpenter cannot read pool %s's user data, so it launches no node.", p.name).
			withFix("Give Bottlerocket TOML, and Amazon Linux a script or a whole MIME archive.", nil)}
	}
	if len(merged) > karpenter.MaxUserData-roomForLabels {
		findings = append(findings, newFinding("user_data_near_limit", p.id(),
			"Pool %s's user data comes to %d bytes before a node's labels and taints are added, and EC2 launches nothing with over 16 KiB.", p.name, len(merged)).
			reaching(len(merged)).withFix("Have a short script fetch the rest.", nil))
	}
	var lost []lostPart
	switch p.family() {
	case awsv1.AMIFamilyBottlerocket:
		lost = lostSettings(own, merged)
	case awsv1.AMIFamilyAL2023, awsv1.AMIFamilyAL2:
		lost = p.lostParts(merged)
	default:
		if strings.HasPrefix(own, "#!") || strings.Contains(own, "<powershell>") {
			lost = []lostPart{{"Karpenter puts it inside a PowerShell block of its own", "Give plain PowerShell, without tags."}}
		}
	}
	for _, part := range lost {
		findings = append(findings, newFinding("user_data_ignored", p.id(), "Some of pool %s's user data takes no effect: %s.", p.name, part.why).
			about(part.why).withFix(part.remedy, nil))
	}
	return findings
}

type lostPart struct{ why, remedy string }

func (p *pool) lostParts(merged string) (lost []lostPart) {
	parts, _ := mime.NewArchive(merged) // Karpenter wrote it, with its own part last
	if len(parts) < 2 {
		return []lostPart{{"its MIME archive has no part", "Check that the boundary in the header is the one between the parts."}}
	}
	nodeadm := p.family() == awsv1.AMIFamilyAL2023
	for _, part := range parts[:len(parts)-1] {
		switch kind := string(part.ContentType); {
		case strings.HasPrefix(kind, string(mime.ContentTypeNodeConfig)) && nodeadm:
			lost = append(lost, p.lostNodeConfig(part.Content)...)
		case strings.HasPrefix(kind, string(mime.ContentTypeNodeConfig)):
			lost = append(lost, lostPart{"Amazon Linux 2 reads no NodeConfig", "Use an al2023 image."})
		case !strings.HasPrefix(kind, "text/x-shellscript"), strings.HasPrefix(part.Content, "#cloud-"):
		case !strings.HasPrefix(part.Content, "#!"):
			lost = append(lost, lostPart{"it is run as a script, and does not start with #!",
				"Start a script with #!/bin/bash on its very first line, and do not encode it. TOML is only for Bottlerocket."})
		case nodeadm && callsBootstrap.MatchString(part.Content):
			lost = append(lost, lostPart{"it calls /etc/eks/bootstrap.sh, which on AL2023 only fails", "Move those settings to ec2NodeClass.kubelet, or to a NodeConfig."})
		}
	}
	return slices.Compact(lost)
}

func (p *pool) lostNodeConfig(text string) []lostPart {
	var config document.Map
	if yaml.Unmarshal([]byte(text), &config) != nil || document.Text(config, "kind") != "NodeConfig" {
		return []lostPart{{"it is passed on as a NodeConfig, as is any that reads as YAML, and is none",
			"Put a script or a #cloud-config in a MIME archive, with its own Content-Type. Give a NodeConfig its apiVersion and kind."}}
	}
	var kubelet document.Map
	_ = document.Recode(p.class.Kubelet, &kubelet) // plain data
	own, _ := document.At(config, "spec", "kubelet", "config").(document.Map)
	overwritten := slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(key string) bool {
		if value, set := kubelet[key]; set {
			_, merges := value.(document.Map)
			return merges || fmt.Sprint(value) == fmt.Sprint(own[key])
		}
		return !slices.Contains([]string{"maxPods", "clusterDNS", "registerWithTaints"}, key)
	})
	if len(overwritten) == 0 {
		return nil
	}
	return []lostPart{{"Karpenter's own NodeConfig comes last, and overwrites " + list(overwritten, "and"), "Set that in ec2NodeClass.kubelet, or in the pool's taints."}}
}

// lostSettings compares Bottlerocket's settings before and after Karpenter has rewritten them.
func lostSettings(own, merged string) []lostPart {
	var before, after document.Map
	if toml.Unmarshal([]byte(own), &before) != nil || toml.Unmarshal([]byte(merged), &after) != nil {
		return nil
	}
	if settings, ok := document.At(before, "settings", "kubernetes").(document.Map); ok {
		for _, sameAnyway := range []string{"cluster-name", "api-server", "cluster-certificate"} {
			delete(settings, sameAnyway)
		}
	}
	if paths := changedPaths(before, after, ""); paths != nil {
		return []lostPart{{"Karpenter drops or overwrites " + list(paths, "and"),
			"Check the spelling, and that it is under [settings]. Set what Karpenter overwrites in ec2NodeClass.kubelet, or in the pool's taints."}}
	}
	return nil
}

func changedPaths(before document.Map, after any, path string) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		now := document.At(after, key)
		if table, nested := before[key].(document.Map); nested && (now != nil || len(table) == 0) {
			paths = append(paths, changedPaths(table, now, document.Join(path, key))...)
		} else if fmt.Sprint(before[key]) != fmt.Sprint(now) {
			paths = append(paths, document.Join(path, key))
		}
	}
	return paths
}
