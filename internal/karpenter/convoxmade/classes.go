package convoxmade

import (
	"cmp"
	"fmt"
)

// fastPull stands for the user data of fast_image_pull_enable, with the line by which Convox's is known.
const fastPull = `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="part"

--part
Content-Type: text/x-shellscript

#!/bin/bash
echo "CONVOX MANAGED USER DATA SCRIPT"

--part
Content-Type: application/node.eks.aws

{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"featureGates": {"FastImagePull": true}}}

--part--
`

// volume is a disk under the fields of an entry, which is nil for the workload and build pools.
func (r Rack) volume(device, volumeType string, entry map[string]string) object {
	size := number(entry["disk"], r.Params["karpenter_node_disk"], r.Params["node_disk"], "20")
	ebs := object{"volumeType": cmp.Or(volumeType, "gp3"), "volumeSize": fmt.Sprintf("%dGi", size), "encrypted": r.encrypted()}
	if ebs["volumeType"] == "gp3" {
		ceiling := int64(750)
		if iops := number(entry["volume_iops"], r.Params["karpenter_node_volume_iops"], r.Params["node_volume_iops"]); iops != 0 {
			iops = min(iops, 500*size)
			ebs["iops"], ceiling = iops, iops/4
		}
		if rate := number(entry["volume_throughput"], r.Params["karpenter_node_volume_throughput"], r.Params["node_volume_throughput"]); rate != 0 {
			ebs["throughput"] = min(rate, ceiling)
		}
	}
	return object{"deviceName": device, "ebs": ebs}
}

func (r Rack) encrypted() bool { return r.Params["ebs_volume_encryption_enabled"] == "true" }

func (r Rack) metadata(tokens, hopLimit string) object {
	return object{
		"httpEndpoint": "enabled", "httpTokens": cmp.Or(tokens, r.Params["imds_http_tokens"], "optional"),
		"httpPutResponseHopLimit": number(hopLimit, r.Params["imds_http_hop_limit"], "3"),
	}
}

func (r Rack) class(name string, volume object) object {
	spec := object{
		"role":                       r.Cluster + "-karpenter-nodes",
		"subnetSelectorTerms":        []any{object{"tags": object{"karpenter.sh/discovery": r.Cluster}}},
		"securityGroupSelectorTerms": []any{object{"tags": object{"karpenter.sh/discovery": r.Cluster}}},
		"amiSelectorTerms":           []any{object{"alias": r.param("karpenter_ami_alias", "al2023@latest")}},
		"blockDeviceMappings":        []any{volume},
		"metadataOptions":            r.metadata("", ""),
		"tags":                       pairs(r.Params["tags"], object{"Name": r.Cluster + "/karpenter/" + name, "Rack": r.Cluster}),
	}
	if r.Params["fast_image_pull_enable"] == "true" {
		spec["userData"] = fastPull
	}
	return spec
}

func (r Rack) workloadClass() object {
	volumeType := r.Params["karpenter_node_volume_type"]
	spec := r.class("workload", r.volume("/dev/xvda", volumeType, nil))
	if r.Params["karpenter_node_os"] == "bottlerocket" {
		delete(spec, "userData")
		spec["amiSelectorTerms"] = []any{object{"alias": "bottlerocket@latest"}}
		spec["blockDeviceMappings"] = []any{
			object{"deviceName": "/dev/xvda", "ebs": object{"volumeType": "gp3", "volumeSize": "4Gi", "encrypted": r.encrypted()}},
			r.volume("/dev/xvdb", volumeType, nil),
		}
	}
	return spec
}

func (r Rack) buildClass() object {
	spec := r.class("build", r.volume("/dev/xvda", r.Params["karpenter_node_volume_type"], nil))
	spec["metadataOptions"] = r.metadata(r.Params["karpenter_build_imds_tokens"], r.Params["karpenter_build_imds_hop_limit"])
	if r.Params["build_node_minimal_role_enabled"] == "true" {
		spec["role"] = r.Cluster + "-build-nodes"
	}
	return spec
}

func (r Rack) additionalClass(entry map[string]string) object {
	spec := r.class(entry["name"], r.volume("/dev/xvda", entry["volume_type"], entry))
	if id := entry["ami_id"]; id != "" {
		spec["amiFamily"], spec["amiSelectorTerms"] = "AL2023", []any{object{"id": id}}
	}
	return spec
}
