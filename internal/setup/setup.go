// Package setup lists the permissions that rackd needs, and writes the files with which an administrator
// grants them and installs Karpenter. docs/permissions.md and a rack's checks come from the same lists.
//
// rackctl imports it, so it stays pure and imports nothing of the server.
package setup

import (
	"embed"
	"encoding/json"
	"strconv"
	"strings"
	"text/template"

	"github.com/rackd/rackd/internal/awsname"
)

//go:generate go run ./docgen ../../docs/permissions.md

// KarpenterRelease is the release of Karpenter that rackd is built against.
const KarpenterRelease = "1.10.0"

// Instructions is the name of the file that has the commands, in order.
const Instructions = "README.md"

// File is one file for an administrator.
type File struct {
	Name, Purpose, Text string
}

//go:embed templates
var templateFiles embed.FS

// Files writes the files of a rack. The notices say what is left out, or left to fill in.
func Files(r Rack) (files []File, notices []string, err error) {
	if err := r.check(); err != nil {
		return nil, nil, err
	}
	v, notices := r.view()
	for _, file := range []struct {
		name, purpose string
		wanted        bool
	}{
		{Instructions, "The commands, in order", true},
		{"role-policy.json", "What rackd may do in AWS", true},
		{"role-trust.json", "Who may assume the rack's role", v.Assumed},
		{"server-policy.json", "Lets the server assume that role", v.Assumed},
		{"rbac.yaml", "What rackd may do in Kubernetes", true},
		{"aws-auth-entry.yaml", "Admits rackd to a cluster that has no access entries", true},
		{"karpenter-stack.yaml", "CloudFormation template of Karpenter's roles and access entry", v.Karpenter},
		{"karpenter-values.yaml", "Helm values of Karpenter's controller", v.Karpenter},
	} {
		if !file.wanted {
			continue
		}
		text, err := render(file.name, v)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, File{file.name, file.purpose, text})
	}
	return files, notices, nil
}

// Page writes docs/permissions.md.
func Page() (string, error) {
	const role = "arn:PARTITION:iam::ACCOUNT:role/"
	return render("permissions.md", view{Partition: "PARTITION", Rack: Rack{
		Region: "REGION", Account: "ACCOUNT", Cluster: "CLUSTER", RoleARN: role + "rackd-CLUSTER",
		ServerARN: "SERVER_ARN", ExternalID: "EXTERNAL_ID", NodeRoleARNs: []string{role + "NODE_ROLE"},
	}})
}

func render(name string, v view) (string, error) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "quote": strconv.Quote, "list": jsonList, "wrappedList": wrappedList,
		"karpenterNodeRole": awsname.KarpenterNodeRole,
		"discoveryTag":      func() string { return awsname.DiscoveryTag },
		"release":           func() string { return KarpenterRelease },
	}).ParseFS(templateFiles, "templates/*.tmpl")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = templates.ExecuteTemplate(&text, name+".tmpl", v)
	return text.String(), err
}

// jsonList writes a list on one line, which is YAML too.
func jsonList(items []string) string {
	encoded, _ := json.Marshal(items) // strings always encode
	return strings.ReplaceAll(string(encoded), `","`, `", "`)
}

// wrappedList writes a list of a policy's statement, with a line for each item if it is long.
func wrappedList(items []string) string {
	const width = 90
	line := jsonList(items)
	if len(line) <= width {
		return line
	}
	return "[\n        " + strings.ReplaceAll(line[1:len(line)-1], ", ", ",\n        ") + "\n      ]"
}
