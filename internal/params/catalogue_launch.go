package params

import (
	"strings"
	"unicode"

	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/wording"
)

// The values of IMDSTokens.
const (
	TokensOptional = "optional"
	TokensRequired = "required"
)

// VolumeTuningSince is the first version with provisioned IOPS and throughput.
var VolumeTuningSince = rack.Version{Major: 3, Minor: 25, Patch: 7}

// Syntaxes that the node groups and the pools share. The ranges are those of EC2 and of a gp3 volume.
var (
	imdsTokens       = choice(TokensOptional, TokensRequired)
	volumeIOPS       = zeroOr(3000, 80000)
	volumeThroughput = zeroOr(125, 1000)
)

func since(minor, patch int) *rack.Version {
	return &rack.Version{Major: 3, Minor: minor, Patch: patch}
}

// The launch settings that all node groups share, and most of which reach Karpenter's pools too.
var (
	Tags = declare(rackTags(), Info{
		Name: "tags", Groups: []string{groupNodes}, Clearable: true, MinVersion: since(8, 1),
		Example: "team=platform",
		Description: "AWS tags of every node's instance and volumes, each as key=value. A change replaces every group. " +
			"Name and Rack are stored for Convox, and change nothing here.",
	})
	IMDSTokens = declare(imdsTokens, Info{
		Name: "imds_http_tokens", Default: TokensOptional, Groups: []string{groupNodes}, MinVersion: since(11, 0),
		Example:     TokensRequired,
		Description: "Whether the instance metadata service demands a session token (IMDSv2). A change replaces every node.",
	})
	IMDSHopLimit = declare(integer(1, 64), Info{
		Name: "imds_http_hop_limit", Default: "3", Groups: []string{groupNodes}, MinVersion: since(13, 8),
		Example: "2",
		Description: "How many network hops a metadata token may travel; with 1, only pods on the host's network get one. " +
			"A change replaces every node.",
	})
	IMDSTags = declare(boolean(), Info{
		Name: "imds_tags_enable", Default: "false", Groups: []string{groupNodes}, MinVersion: since(13, 10),
		Example: "true",
		Description: "Whether the nodes of groups can read their tags from instance metadata. No tag key may then have a space or a slash. " +
			"A change replaces every group.",
	})
	EBSEncryption = declare(boolean(), Info{
		Name: "ebs_volume_encryption_enabled", Default: "false", Groups: []string{groupNodes}, MinVersion: since(21, 5),
		Example:     "true",
		Description: "Whether root disks are encrypted, with the account's default key. A change replaces every node.",
	})
	KeyPair = declare(syntax[string]{kind: TypeString, parse: keyPairName, decode: verbatim}, Info{
		Name: "key_pair_name", Groups: []string{groupNodes}, Clearable: true, MinVersion: since(6, 9),
		Example:     "ops",
		Description: "The EC2 key pair that may log in to the nodes of groups. A change replaces every group.",
	})
	NodeVolumeIOPS = declare(volumeIOPS, Info{
		Name: "node_volume_iops", Default: "0", Groups: []string{groupNodes}, MinVersion: &VolumeTuningSince,
		Example: "4000",
		Description: "The IOPS of gp3 root disks: at least 3000, or 0 for that baseline. A disk gets at most 500 for each GiB. " +
			"A change replaces the nodes.",
	})
	NodeVolumeThroughput = declare(volumeThroughput, Info{
		Name: "node_volume_throughput", Default: "0", Groups: []string{groupNodes}, MinVersion: &VolumeTuningSince,
		Example: "250",
		Description: "The throughput of gp3 root disks in MiB/s: at least 125, or 0 for that baseline. A disk gets at most a quarter of its IOPS. " +
			"A change replaces the nodes.",
	})
)

// The further node groups.
var (
	AdditionalNodeGroups = declareGroups(nodeGroupDefaults, Info{
		Name: "additional_node_groups_config", Groups: []string{groupNodes}, Clearable: true, MinVersion: since(20, 1),
		Example:     `[{"id":0,"type":"m6i.large","label":"batch","dedicated":true}]`,
		Description: "A JSON list of further node groups. Removing an entry drains and deletes its group.",
	})
	AdditionalBuildGroups = declareGroups(buildGroupDefaults, Info{
		Name: "additional_build_groups_config", Groups: []string{groupBuild}, Clearable: true, MinVersion: since(20, 1),
		Example:     `[{"id":0,"type":"c6i.xlarge","label":"large-builds"}]`,
		Description: "A JSON list of further node groups that run only builds. Removing an entry drains and deletes its group.",
	})
)

func keyPairName(text string) (string, []problem) {
	if len(text) > 255 || strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }) {
		return refuse("must be the name of an EC2 key pair, of up to 255 ASCII characters, not %s", wording.Quote(text))
	}
	return text, nil
}
