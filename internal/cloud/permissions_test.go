package cloud_test

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/yaml"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
	"github.com/rackd/rackd/internal/sandbox"
)

// checkedOnOurBehalf are the actions that AWS demands of the caller during some other call.
var checkedOnOurBehalf = []string{
	"ec2:CreateTags", "eks:TagResource", "iam:PassRole", "sqs:TagQueue",
}

// Every identity may make these calls.
const (
	openAWSCall  = "sts:GetCallerIdentity"
	openKubeCall = "create selfsubjectaccessreviews"
)

func TestThePermissionsPageListsExactlyTheAWSCalls(t *testing.T) {
	t.Parallel()
	calls := awsCallsInSource(t)
	require.Contains(t, calls, "eks:UpdateNodegroupConfig")
	require.ElementsMatch(t, append(calls, checkedOnOurBehalf...), append(documentedActions(t), openAWSCall))
}

// awsCallsInSource finds each call by its input type, which no call to the SDK goes without.
func awsCallsInSource(t *testing.T) []string {
	var actions []string
	require.NoError(t, filepath.WalkDir("..", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			actions = append(actions, awsCallsIn(file)...)
		}
		return err
	}))
	slices.Sort(actions)
	return slices.Compact(actions)
}

func awsCallsIn(file *ast.File) (actions []string) {
	services := map[string]string{} // IAM's prefix, by the package's name in this file
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if dir, service := path.Split(imported); dir == "github.com/aws/aws-sdk-go-v2/service/" {
			name := service
			if spec.Name != nil {
				name = spec.Name.Name
			}
			services[name] = strings.Replace(service, "eventbridge", "events", 1)
		}
	}
	for node := range ast.Preorder(file) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok {
			continue
		}
		operation, isInput := strings.CutSuffix(selector.Sel.Name, "Input")
		if from, ok := selector.X.(*ast.Ident); ok && isInput && services[from.Name] != "" {
			actions = append(actions, services[from.Name]+":"+operation)
		} else if operation == "NewAssumeRoleProvider" {
			actions = append(actions, "sts:AssumeRole")
		}
	}
	return actions
}

// permissionBlocks are the page's code blocks in one language.
func permissionBlocks(t *testing.T, language string) []string {
	page, err := os.ReadFile("../../docs/permissions.md")
	require.NoError(t, err)
	blocks := strings.Split(string(page), "```"+language+"\n")[1:]
	for i := range blocks {
		blocks[i], _, _ = strings.Cut(blocks[i], "```")
	}
	return blocks
}

func documentedActions(t *testing.T) (actions []string) {
	for _, block := range permissionBlocks(t, "json") {
		var policy struct{ Statement []struct{ Action []string } }
		require.NoError(t, json.Unmarshal([]byte(block), &policy))
		for _, statement := range policy.Statement {
			actions = append(actions, statement.Action...)
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

// Every method of Kube is called, for each kind, with arguments that name things which exist.
func TestThePermissionsPageGrantsEveryKubernetesCall(t *testing.T) {
	a := newAccount(t, sandbox.Options{}, sandbox.Spec{Karpenter: true, Workloads: true})
	pods, err := a.Kube.Pods(t.Context(), "shop")
	require.NoError(t, err)
	pool, err := a.Kube.Object(t.Context(), rack.KindNodePool, "workload")
	require.NoError(t, err)
	for _, kind := range []rack.Kind{rack.KindNodePool, rack.KindNodeClass, rack.KindNodeOverlay} {
		pool.Kind = kind
		samples := []any{t.Context(), true, kind, pool, pods[0], k8s.DeploymentEdit{Replicas: new(1)}, k8s.NodeMarks{Tainted: true}, authorizationv1.ResourceAttributes{}}
		for method := range reflect.TypeFor[cloud.Kube]().Methods() {
			names := []string{k8s.SystemNamespace, k8s.ControllerName}
			var arguments []reflect.Value
			for parameter := range method.Type.Ins() {
				if i := slices.IndexFunc(samples, func(sample any) bool { return reflect.TypeOf(sample).AssignableTo(parameter) }); i >= 0 {
					arguments = append(arguments, reflect.ValueOf(samples[i]))
				} else {
					arguments, names = append(arguments, reflect.ValueOf(names[0])), names[1:]
				}
			}
			reflect.ValueOf(a.Kube).MethodByName(method.Name).Call(arguments)
		}
	}

	granted := append(documentedVerbs(t), openKubeCall)
	require.Contains(t, a.sandbox.Calls(), "kubernetes:patch deployments")
	for call := range a.sandbox.Calls() {
		if op, ok := strings.CutPrefix(call, sandbox.Kubernetes+":"); ok {
			require.Contains(t, granted, op)
		}
	}
}

func documentedVerbs(t *testing.T) (granted []string) {
	for document := range strings.SplitSeq(permissionBlocks(t, "yaml")[1], "---\n") {
		var role struct {
			Rules []struct{ Resources, Verbs []string }
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &role))
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					granted = append(granted, verb+" "+resource)
				}
			}
		}
	}
	return granted
}
