package setup_test

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/aws/karpenter-provider-aws/pkg/aws"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/setup"
)

var regions = map[string]string{"aws": "us-east-2", "aws-us-gov": "us-gov-west-1", "aws-cn": "cn-north-1"}

// rackIn is a rack that is not registered, of which everything is known.
func rackIn(partition string) setup.Rack {
	return setup.Rack{
		Name: "prod", Cluster: "prod_1", Region: regions[partition], Account: "111122223333", ExternalID: "a-secret",
		ServerARN:    "arn:" + partition + ":iam::444455556666:role/team/rackd-server",
		NodeRoleARNs: []string{"arn:" + partition + ":iam::111122223333:role/convox/prod-nodes"},
		Subnets:      []string{"subnet-0b", "subnet-0a", "subnet-0b"},
	}
}

func filesOf(t *testing.T, r setup.Rack) (texts map[string]string, notices string) {
	t.Helper()
	files, list, err := setup.Files(r)
	require.NoError(t, err)
	texts = map[string]string{}
	for _, file := range files {
		texts[file.Name] = file.Text
	}
	return texts, strings.Join(list, "\n")
}

type statement struct {
	Sid              string
	Action, Resource []string
	Principal        struct{ AWS string }
	Condition        map[string]map[string]string
}

func statementsOf(t *testing.T, text string) []statement {
	t.Helper()
	var policy struct{ Statement []statement }
	require.NoError(t, json.Unmarshal([]byte(text), &policy))
	return policy.Statement
}

// commandsOf lists the commands of the instructions, each on one line.
func commandsOf(files map[string]string) (commands []string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(files[setup.Instructions], -1) {
		commands = append(commands, strings.Split(strings.ReplaceAll(block[1], "\\\n  ", ""), "\n")...)
	}
	return commands
}

func TestFilesAreFilledInForEachPartition(t *testing.T) {
	t.Parallel()
	for partition, region := range regions {
		r := rackIn(partition)
		files, notices := filesOf(t, r)
		require.Empty(t, notices)
		require.Len(t, files, 8)
		for name, text := range files {
			for _, arn := range regexp.MustCompile(`arn:([a-z-]+):`).FindAllStringSubmatch(text, -1) {
				require.Equal(t, partition, arn[1], name)
			}
			require.NotRegexp(t, `SERVER_|SUBNET_IDS|no value|\{\{`, text, name)
			require.Equal(t, name == "role-trust.json", strings.Contains(text, r.ExternalID), name)
			if name != setup.Instructions {
				require.Contains(t, files[setup.Instructions], name)
			}
		}

		role := "arn:" + partition + ":iam::111122223333:role/"
		require.Equal(t, []string{role + "rackd-prod_1"}, statementsOf(t, files["server-policy.json"])[0].Resource)
		trust := statementsOf(t, files["role-trust.json"])[0]
		require.Equal(t, r.ServerARN, trust.Principal.AWS)
		require.Equal(t, r.ExternalID, trust.Condition["StringEquals"]["sts:ExternalId"])
		policy := statementsOf(t, files["role-policy.json"])
		passRole := policy[slices.IndexFunc(policy, func(s statement) bool { return slices.Contains(s.Action, "iam:PassRole") })]
		require.Subset(t, passRole.Resource, []string{role + "prod-nodes", role + "*/prod-nodes"})

		script := strings.Join(commandsOf(files), "\n")
		require.Contains(t, script, "rackctl racks add prod --region "+region+" --cluster prod_1 --role-arn "+role+"rackd-prod_1 ")
		require.Contains(t, script, "--role-name rackd-server --policy-name")
		require.Contains(t, script, "--resources subnet-0a subnet-0b ")
		require.Contains(t, script, "--stack-name rackd-karpenter-prod-1 ")
		output, err := exec.Command("sh", "-n", "-c", script).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
}

func TestThePolicyFitsIAMAndMakesNoRoles(t *testing.T) {
	t.Parallel()
	r := rackIn("aws-us-gov")
	r.Cluster = strings.Repeat("c", 100)
	files, notices := filesOf(t, r)
	const inlineLimit = 10_240
	require.Less(t, len(strings.Join(strings.Fields(files["role-policy.json"]), "")), inlineLimit)
	require.Regexp(t, `--role-name rackd-[\w-]{58} `, files[setup.Instructions])
	require.Contains(t, notices, "over IAM's limit")
	require.NotContains(t, files, "karpenter-stack.yaml")
	for _, s := range statementsOf(t, files["role-policy.json"]) {
		for _, action := range s.Action {
			if strings.HasPrefix(action, "iam:") {
				require.Contains(t, []string{"iam:GetRole", "iam:ListAttachedRolePolicies", "iam:PassRole"}, action)
				require.NotContains(t, s.Resource, "*")
			}
		}
	}
}

func TestFilesFollowTheKindOfRack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit           func(*setup.Rack)
		file, has      string
		absent, notice string
	}{
		"aws-auth takes no path": {
			edit: func(r *setup.Rack) { r.RoleARN = "arn:aws:iam::111122223333:role/ops/capacity" },
			file: "aws-auth-entry.yaml", has: "- rolearn: arn:aws:iam::111122223333:role/capacity\n",
		},
		"a role is created at its path": {
			edit: func(r *setup.Rack) { r.RoleARN = "arn:aws:iam::111122223333:role/ops/capacity" },
			file: setup.Instructions, has: "--role-name capacity --path /ops/ ",
		},
		"the server's own identity": {
			edit: func(r *setup.Rack) {
				r.Registered, r.ExternalID, r.ServerARN = true, "", "arn:aws:iam::111122223333:user/rackd"
			},
			file: setup.Instructions, has: "put-user-policy --region us-east-2 --user-name rackd ", absent: "role-trust.json",
		},
		"an external id that is not known": {
			edit: func(r *setup.Rack) { r.ExternalID, r.HasExternalID = "", true },
			file: "role-trust.json", has: `"sts:ExternalId": "THE EXTERNAL ID"`, notice: "--external-id",
		},
		"a server that is not known": {
			edit: func(r *setup.Rack) { r.ServerARN = "" },
			file: "role-trust.json", has: `"SERVER_ARN"`, notice: "--server-arn",
		},
		"Convox's node roles by default": {
			edit: func(r *setup.Rack) { r.NodeRoleARNs = nil },
			file: "role-policy.json", has: "role/*/prod_1-nodes", notice: "--node-role-arn",
		},
		"Convox installs Karpenter": {
			edit: func(r *setup.Rack) { r.ConvoxOwned = true },
			file: setup.Instructions, has: "There is nothing to apply", absent: "karpenter-stack.yaml", notice: "Convox owns this rack",
		},
		"one system group": {
			edit: func(r *setup.Rack) { r.SingleZone = true },
			file: "karpenter-values.yaml", has: "replicas: 1\n",
		},
		"a name that YAML would take for a number": {
			edit: func(r *setup.Rack) { r.Cluster = "1e3" },
			file: "karpenter-values.yaml", has: `clusterName: "1e3"`,
		},
	} {
		r := rackIn("aws")
		c.edit(&r)
		files, notices := filesOf(t, r)
		require.Contains(t, files[c.file], c.has, name)
		require.NotContains(t, files, c.absent, name)
		require.Contains(t, notices, c.notice, name)
		var parsed any
		require.NoError(t, yaml.Unmarshal([]byte(files["aws-auth-entry.yaml"]), &parsed), name)
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	for message, edit := range map[string]func(*setup.Rack){
		"the rack's name must be":                    func(r *setup.Rack) { r.Name = "../prod" },
		"the cluster's name must be":                 func(r *setup.Rack) { r.Cluster = "two words" },
		"the region must be":                         func(r *setup.Rack) { r.Region = "us-iso-east-1" },
		"the account must be 12 digits":              func(r *setup.Rack) { r.Account = "1111" },
		"a subnet must be":                           func(r *setup.Rack) { r.Subnets = []string{"subnet-0a subnet-0b"} },
		"the external id must be":                    func(r *setup.Rack) { r.ExternalID = `"a-secret"` },
		"needs a role to go with":                    func(r *setup.Rack) { r.Registered = true },
		"the rack's role must be an IAM ARN":         func(r *setup.Rack) { r.RoleARN = r.ExternalID },
		"a node role must be an IAM ARN":             func(r *setup.Rack) { r.NodeRoleARNs = []string{"arn:aws:iam::111122223333:user/nodes"} },
		"the server's identity must be an IAM ARN":   func(r *setup.Rack) { r.ServerARN = "arn:aws:sts::111122223333:assumed-role/rackd/x" },
		"is in account 999999999999":                 func(r *setup.Rack) { r.RoleARN = "arn:aws:iam::999999999999:role/rackd-prod" },
		"partition aws, but the region is in aws-cn": func(r *setup.Rack) { r.Region = "cn-north-1" },
	} {
		r := rackIn("aws")
		edit(&r)
		_, _, err := setup.Files(r)
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "a-secret")
	}
}

func TestTheStackServesKarpenterAndTheClassesThatRackdRenders(t *testing.T) {
	t.Parallel()
	r := rackIn("aws")
	files, _ := filesOf(t, r)
	stack := files["karpenter-stack.yaml"]
	for service, calls := range map[string]reflect.Type{
		"ec2": reflect.TypeFor[sdk.EC2API](), "iam": reflect.TypeFor[sdk.IAMAPI](), "eks": reflect.TypeFor[sdk.EKSAPI](),
		"pricing": reflect.TypeFor[sdk.PricingAPI](), "ssm": reflect.TypeFor[sdk.SSMAPI](), "sqs": reflect.TypeFor[sdk.SQSAPI](),
	} {
		for call := range calls.Methods() {
			if call.Name != "SendMessage" { // only its own tests send any
				require.Regexp(t, service+":"+call.Name+`\b`, stack)
			}
		}
	}

	objects, err := karpenter.Render(r.Cluster, rack.Settings{})
	require.NoError(t, err)
	class := objects[0].Spec
	require.Contains(t, stack, `RoleName: "`+class["role"].(string)+`"`)
	for _, field := range []string{"subnetSelectorTerms", "securityGroupSelectorTerms"} {
		for key, value := range class[field].([]any)[0].(map[string]any)["tags"].(map[string]any) {
			require.Contains(t, files[setup.Instructions], "--tags Key="+key+",Value="+value.(string)+" ")
		}
	}
}
