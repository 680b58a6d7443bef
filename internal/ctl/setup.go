package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
	"github.com/rackd/rackd/internal/setup"
)

// setupResult is the JSON output of rackctl setup.
type setupResult struct {
	Directory string      `json:"directory"`
	Files     []setupFile `json:"files"`
	Notices   []string    `json:"notices"`
}

type setupFile struct {
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
}

const unregisteredHint = "for a rack that is not registered yet, give --region and --account"

func (c *cli) setupCommand() *cobra.Command {
	var r setup.Rack
	var dir string
	var force, highAvailability bool
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Write the files that grant rackd's permissions and install Karpenter",
		Long: `Write what an administrator applies once: rackd's IAM policies and RBAC, Karpenter's CloudFormation template
and Helm values, and a README.md with the commands in order. It changes nothing in AWS or in the cluster.

For a registered rack it asks rackd for the details. With --region it takes them from the flags, and needs no server.`,
		Example: `  rackctl setup -r prod --region us-east-2 --account 111122223333 --server-arn arn:aws:iam::111122223333:role/rackd-server
  rackctl setup -r prod`,
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "dir", "", "where to write the files (default RACK-setup)")
	flags.BoolVar(&force, "force", false, "overwrite files that differ")
	flags.StringVar(&r.ServerARN, "server-arn", "", "the IAM role or user that the rackd server runs as")
	flags.StringVar(&r.ExternalID, "external-id", "", "the external id that the role's trust policy requires")
	flags.StringSliceVar(&r.NodeRoleARNs, "node-role-arn", nil, "the IAM role of the node groups (default: those of a registered rack's groups, else Convox's)")
	flags.StringSliceVar(&r.Subnets, "subnets", nil, "the ids of the nodes' subnets (default: those of a registered rack's system groups)")
	flags.StringVar(&r.Region, "region", "", "for a rack that is not registered: the cluster's AWS region")
	flags.StringVar(&r.Account, "account", "", "with --region: the cluster's AWS account, unless an ARN of its roles gives it")
	flags.StringVar(&r.Cluster, "cluster", "", "with --region: the EKS cluster, if its name is not the rack's")
	flags.StringVar(&r.RoleARN, "role-arn", "", "with --region: the role to create for rackd (default rackd-CLUSTER)")
	flags.BoolVar(&highAvailability, "high-availability", true, "with --region: false for a rack with one system group")

	return c.offline(cmd, func(ctx context.Context, _ []string) (err error) {
		if r.Name = c.rackName(); r.Name == "" {
			return errors.New("name the rack with -r RACK, or set RACKD_RACK")
		}
		var notices []string
		if flags.Changed("region") {
			r.SingleZone = !highAvailability
			for _, role := range append([]string{r.RoleARN}, r.NodeRoleARNs...) {
				r.Account = cmp.Or(r.Account, setup.AccountOf(role))
			}
			if r.Account == "" {
				return usageError(cmd, errors.New("--region needs --account"))
			}
		} else if slices.ContainsFunc([]string{"account", "cluster", "role-arn", "high-availability"}, flags.Changed) {
			return usageError(cmd, errors.New("--account, --cluster, --role-arn and --high-availability describe a rack that is not registered, and need --region"))
		} else if notices, err = c.describeForSetup(ctx, &r); err != nil {
			return err
		}
		files, more, err := setup.Files(r)
		if err != nil {
			return err
		}
		result := setupResult{Directory: cmp.Or(dir, r.Name+"-setup"), Notices: append(append([]string{}, notices...), more...)}
		if err := writeSetup(result.Directory, files, force); err != nil {
			return err
		}
		for _, file := range files {
			result.Files = append(result.Files, setupFile{file.Name, file.Purpose})
		}
		for _, notice := range result.Notices {
			c.notice("%s", notice)
		}
		return c.answer(result, func(p *display.Printer) { drawSetup(p, result) })
	})
}

func drawSetup(p *display.Printer, result setupResult) {
	var rows [][]string
	for _, file := range result.Files {
		rows = append(rows, []string{filepath.Join(result.Directory, file.Name), file.Purpose})
	}
	p.Table(nil, rows)
	p.Blank()
	p.Line("Nothing was applied. Have an administrator follow %s.", filepath.Join(result.Directory, setup.Instructions))
}

// describeForSetup fills in what rackd knows of a registered rack.
func (c *cli) describeForSetup(ctx context.Context, r *setup.Rack) (notices []string, err error) {
	if err := cmp.Or(checkName("a rack", r.Name), c.connect()); err != nil {
		return nil, fmt.Errorf("%w; %s", err, unregisteredHint)
	}
	found, err := c.api.GetRackWithResponse(ctx, r.Name)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.CodeNotFound {
		refusal.Detail += "; " + unregisteredHint
	}
	if err != nil {
		return nil, err
	}
	known := found.JSON200
	r.Registered, r.ConvoxOwned = true, known.Owner == client.OwnerConvox
	r.Cluster, r.Region, r.Account = known.Cluster, known.Region, setup.AccountOf(known.ClusterARN)
	r.RoleARN, r.HasExternalID = known.RoleARN, known.HasExternalID

	stored, err := c.api.GetParamsWithResponse(ctx, r.Name, &client.GetParamsParams{View: new(client.ViewEffective)})
	if err != nil {
		return nil, err
	}
	values := stored.JSON200.Params
	on := values["karpenter_enabled"] == "true"
	r.SingleZone = values["high_availability"] == "false"
	r.Queue = on && values["karpenter_interruption_queue_enable"] == "true"
	r.Overlays = on && !slices.Contains([]string{"", "[]"}, values["karpenter_node_overlays_config"])

	subnets, roles := known.Subnets, []string{known.NodeRoleARN}
	// The files are needed most when rackd has lost its access, so a cluster that cannot be read stops nothing.
	if groups, err := c.api.ListNodeGroupsWithResponse(ctx, r.Name); client.RefusedWith(err, client.CodeCloudError) {
		notices = append(notices, "the rack's node groups could not be read, so their roles and subnets are not filled in: "+err.Error())
	} else if err != nil {
		return nil, err
	} else {
		for _, group := range groups.JSON200.Items {
			if group.Kind != client.GroupRoleOther {
				roles = append(roles, group.NodeRoleARN)
			}
			if group.Kind == client.GroupRoleSystem {
				subnets = append(subnets, group.Subnets...)
			}
		}
	}
	r.NodeRoleARNs = append(r.NodeRoleARNs, slices.DeleteFunc(roles, func(role string) bool { return role == "" })...)
	if len(r.Subnets) == 0 {
		r.Subnets = subnets
	}
	return notices, nil
}

// writeSetup writes nothing if that would overwrite, unasked, a file that differs.
func writeSetup(dir string, files []setup.File, force bool) error {
	var differing []string
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if err == nil && string(text) != file.Text {
			differing = append(differing, file.Name)
		}
	}
	if differing != nil && !force {
		return fmt.Errorf("%s already has other contents in %s, so nothing was written; give another --dir, or --force to overwrite them",
			dir, strings.Join(differing, ", "))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range files {
		// The trust policy may hold the external id, which is a secret.
		if err := os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
