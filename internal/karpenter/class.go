package karpenter

import (
	"cmp"
	"fmt"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/rack"
)

const (
	rootDevice = "/dev/xvda"
	dataDevice = "/dev/xvdb" // where Bottlerocket keeps images and pods' files

	latestAlias = params.OSAmazonLinux + "@latest"
)

// launch is what the rack as a whole decides about a pool's class.
type launch struct {
	alias        string
	bottlerocket bool
	encrypted    bool
	tokens       string
	hopLimit     int
	tags         map[string]string
	// No parameter sets these. They come from a live class.
	role, userData, nameTag, rackTag string
}

func rackLaunch(v rack.Values) launch {
	return launch{
		alias:     cmp.Or(params.PoolAlias.Of(v), latestAlias),
		encrypted: params.EBSEncryption.Of(v),
		tokens:    params.IMDSTokens.Of(v),
		hopLimit:  params.IMDSHopLimit.Of(v),
		tags:      params.Tags.Of(v),
	}
}

type disk struct {
	gib              int
	volumeType       string
	iops, throughput int // 0: none
}

func needsIOPS(volumeType string) bool { return volumeType == "io1" || volumeType == "io2" }

// inherit fills in what the disk leaves at zero. No flat parameter gives IOPS to a volume type that
// needs them, so it takes those of the root disk in karpenter_config.
func (d disk) inherit(v rack.Values, c config) disk {
	d.gib = cmp.Or(d.gib, params.PoolDisk.Of(v), params.NodeDisk.Of(v))
	d = d.tuned(cmp.Or(d.iops, params.PoolIOPS.Of(v), params.NodeVolumeIOPS.Of(v)),
		cmp.Or(d.throughput, params.PoolThroughput.Of(v), params.NodeVolumeThroughput.Of(v)))
	if needsIOPS(d.volumeType) {
		d.iops = asInt(rootVolume(c[classKey])["iops"])
	}
	return d
}

// tuned is the disk with as much of that performance as it can take. Only gp3 takes any.
func (d disk) tuned(iops, throughput int) disk {
	d.iops, d.throughput = 0, 0
	if d.volumeType == params.VolumeGP3 {
		d.iops, d.throughput = params.GP3(d.gib, iops, throughput)
	}
	return d
}

func (d disk) mapping(device string, encrypted bool) fields {
	ebs := fields{"volumeSize": fmt.Sprintf("%dGi", d.gib), "volumeType": d.volumeType, "encrypted": encrypted}
	if d.iops != 0 {
		ebs["iops"] = int64(d.iops)
	}
	if d.throughput != 0 {
		ebs["throughput"] = int64(d.throughput)
	}
	return fields{"deviceName": device, "ebs": ebs}
}

// rootVolume is the ebs object of the root disk in a class's spec, if it has one.
func rootVolume(spec any) fields {
	for _, mapping := range asList(document.At(spec, "blockDeviceMappings")) {
		if document.At(mapping, "rootVolume") == true {
			return asObject(document.At(mapping, "ebs"))
		}
	}
	return volumeAt(spec, rootDevice)
}

func volumeAt(spec any, device string) (ebs fields) {
	for _, mapping := range asList(document.At(spec, "blockDeviceMappings")) {
		if document.At(mapping, "deviceName") == device {
			ebs = asObject(document.At(mapping, "ebs"))
		}
	}
	return ebs
}

// classSpec is the pool's EC2NodeClass without its overrides.
func (p pool) classSpec(cluster string) fields {
	discovered := func() []any { return []any{fields{"tags": fields{"karpenter.sh/discovery": cluster}}} }
	tags := fields{}
	for key, value := range p.tags {
		tags[key] = value
	}
	tags["Name"], tags["Rack"] = cmp.Or(p.nameTag, cluster+"/karpenter/"+p.name), cmp.Or(p.rackTag, cluster)
	spec := fields{
		"role":                       cmp.Or(p.role, cluster+"-karpenter-nodes"),
		"subnetSelectorTerms":        discovered(),
		"securityGroupSelectorTerms": discovered(),
		"amiSelectorTerms":           []any{fields{"alias": p.alias}},
		"blockDeviceMappings":        []any{p.disk.mapping(rootDevice, p.encrypted)},
		"metadataOptions":            fields{"httpEndpoint": "enabled", "httpTokens": p.tokens, "httpPutResponseHopLimit": int64(p.hopLimit)},
		"tags":                       tags,
	}
	switch {
	case p.bottlerocket:
		system := disk{gib: 4, volumeType: params.VolumeGP3}
		spec["amiSelectorTerms"] = []any{fields{"alias": params.OSBottlerocket + "@latest"}}
		spec["blockDeviceMappings"] = []any{system.mapping(rootDevice, p.encrypted), p.disk.mapping(dataDevice, p.encrypted)}
	case p.ami != "":
		spec["amiFamily"], spec["amiSelectorTerms"] = awsv1.AMIFamilyAL2023, []any{fields{"id": p.ami}}
	}
	if p.userData != "" {
		spec["userData"] = p.userData
	}
	return spec
}
