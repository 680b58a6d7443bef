package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/ctl/display"
)

// onNamedRack is onRack for a command that also takes the rack as its argument.
func (c *cli) onNamedRack(cmd *cobra.Command, run func(ctx context.Context, rack string) error) *cobra.Command {
	cmd.ValidArgsFunction = firstArg(c.completion(c.rackNames))
	return c.online(cmd, func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			if flag := c.rackFlag.value; flag != nil && *flag != args[0] {
				return fmt.Errorf("two racks are named: %q and %q", args[0], *flag)
			}
			c.rackFlag.value = &args[0]
		}
		rack, err := c.rack(ctx)
		if err != nil {
			return err
		}
		return run(ctx, rack)
	})
}

func (c *cli) rackShowCommand() *cobra.Command {
	return c.onNamedRack(&cobra.Command{Use: "show [NAME]", Short: "Show one rack"}, func(ctx context.Context, rack string) error {
		resp, err := c.api.GetRackWithResponse(ctx, rack)
		if err == nil && c.renewChecks(ctx, *resp.JSON200) {
			resp, err = c.api.GetRackWithResponse(ctx, rack)
		}
		if err != nil {
			return err
		}
		freezes, err := c.readFreezes(ctx, &rack)
		if err != nil && !isUnknownRoute(err) {
			return err
		}
		rows := rackRows(*resp.JSON200)
		for _, f := range freezes.Items {
			rows = append(rows, []string{"Freeze", fmt.Sprintf("%s, %s: %s", f.Name, periodOf(f), display.Clip(f.Reason, cellWidth))})
		}
		return c.answer(resp.JSON200, func(p *display.Printer) { p.Table(nil, rows) })
	})
}

func rackRows(r client.Rack) [][]string {
	role := cmp.Or(r.RoleARN, "the server's own")
	if r.HasExternalID {
		role += ", with an external id"
	}
	rows := [][]string{
		{"Name", r.Name}, {"Cluster", r.Cluster}, {"Region", r.Region}, {"Role", role}, {"Owner", ownerOf(r)}, {"Version", r.Version},
		{"Status", statusOf(r)}, {"Revision", fmt.Sprint(r.Revision)}, {"Max node increase", strconv.Itoa(r.MaxNodeIncrease)},
		{"Labels", labelsOf(r)}, {"Policy", policyOf(r)}, {"Added", display.Local(r.CreatedAt)}, {"Drift", driftOf(r.LastCheck)},
	}
	if r.LastCheck != nil && r.LastCheck.Error != "" {
		rows = append(rows, []string{"", r.LastCheck.Error})
	}
	if check := r.LastCheck; check != nil && check.Ready != nil {
		rows = append(rows, []string{"Nodes", fmt.Sprintf("%d of %d Ready", *check.Ready, check.Nodes)})
	}
	for _, problem := range problemsOf(r) {
		rows = append(rows, []string{"Problem", problem})
	}
	if r.LastApply != nil {
		rows = append(rows, []string{"Last apply", r.LastApply.ID + ", " + lastApplyOf(r)})
	}
	if r.AttentionApply != "" {
		rows = append(rows, []string{"Needs attention", r.AttentionApply})
	}
	if len(r.Subnets) > 0 {
		rows = append(rows, []string{"Subnets", strings.Join(r.Subnets, ", ")})
	}
	if r.NodeRoleARN != "" {
		rows = append(rows, []string{"Node role", r.NodeRoleARN})
	}
	if r.LiveApply != nil {
		rows = append(rows, []string{"Live apply", *r.LiveApply})
	}
	if len(r.RetiringGroups) > 0 {
		rows = append(rows, []string{"Retiring", strings.Join(r.RetiringGroups, ", ")})
	}
	return rows
}

func (c *cli) rackAddCommand() *cobra.Command {
	var request client.RegisterRequest
	var paths []string
	var settings rackFlags
	cmd := c.online(&cobra.Command{
		Use:   "add NAME [KEY=VALUE...]",
		Short: "Adopt a cluster as a rack",
		Long: `Adopt a cluster as a rack. Its values are read from the cluster, and nothing is written to it.

A cluster that Convox did not build needs --subnets and --node-role-arn. Its first reconcile
then creates the system node groups.`,
		Example: `  rackctl racks add prod --region us-east-2
  convox rack params -r prod | rackctl racks add prod --region us-east-2 -f -
  rackctl racks add apps node_type=m6i.large --region us-east-2 \
    --subnets subnet-0a,subnet-0b,subnet-0c --node-role-arn arn:aws:iam::123456789012:role/apps-nodes`,
	}, func(ctx context.Context, args []string) error {
		params, err := c.readParams(ctx, paths, args[1:])
		if err != nil {
			return err
		}
		request.Name, request.Params = args[0], params.Values
		request.Owner, request.MaxNodeIncrease = client.Owner(settings.owner.String()), settings.increase.value
		request.Subnets, request.NodeRoleARN = settings.subnets, settings.nodeRole.String()
		if request.Labels, err = settings.guards.editedLabels(nil); err != nil {
			return err
		}
		if request.Policy, err = settings.guards.editedPolicy(client.Policy{}); err != nil {
			return err
		}
		resp, err := c.api.RegisterRackWithResponse(ctx, nil, request)
		if err != nil {
			return withPlaces(err, params)
		}
		return c.answer(resp.JSON201, func(p *display.Printer) { drawAdopted(p, *resp.JSON201) })
	})
	cmd.Flags().StringVar(&request.Region, "region", "", "the cluster's AWS region (required)")
	cmd.Flags().StringVar(&request.Version, "version", "", "the rack's Convox version (default: the cluster's, or the newest for one without system groups)")
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "the EKS cluster, if its name is not the rack's")
	cmd.Flags().StringVar(&request.RoleARN, "role-arn", "", "the IAM role for rackd to assume")
	cmd.Flags().StringVar(&request.ExternalID, "external-id", "", "the external id that the role asks for")
	addFiles(cmd, &paths)
	settings.addTo(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("region"))
	return cmd
}

// rackFlags are shared by the commands that add and update a rack.
type rackFlags struct {
	owner, nodeRole optional
	increase        number
	subnets         []string // nil if the flag is absent
	guards          guardFlags
}

func (f *rackFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(&f.owner, "owner", "who creates, replaces and deletes node groups: rackd, or convox (a new rack's is found from its cluster)")
	cmd.Flags().Var(&f.increase, "max-node-increase", "how many nodes a change may add without confirmation")
	cmd.Flags().StringSliceVar(&f.subnets, "subnets", nil, "for a cluster without system groups, the ids of their subnets, separated by commas")
	cmd.Flags().Var(&f.nodeRole, "node-role-arn", "for a cluster without system groups, the IAM role of their nodes")
	f.guards.addTo(cmd)
	completeFlag(cmd, "owner", words(client.OwnerRackd, client.OwnerConvox))
}

func drawAdopted(p *display.Printer, r client.Rack) {
	p.Outcome("Adding rack "+r.Name, display.Green, "OK")
	p.Line("Its owner is %s, and its version is %s.", ownerOf(r), r.Version)
	if len(r.Params) > 0 {
		p.Heading(display.Bold, "Stored values")
		p.Table(nil, valueRows(r.Params, r.Params))
	}
	p.Findings(display.Yellow, "Warnings", r.Name, r.Warnings)
	if len(r.Drift) > 0 {
		p.Heading(display.Yellow, "The cluster differs from these values")
		drawDifferences(p, r.Name, r.Drift)
	}
}

func (c *cli) rackUpdateCommand() *cobra.Command {
	var role, externalID optional
	var reason string
	var settings rackFlags
	cmd := c.onNamedRack(&cobra.Command{
		Use:   "update [NAME]",
		Short: "Change a rack's owner and labels, and how rackd reaches and guards it",
		Example: `  rackctl racks update prod --label env=prod --require-reason --require-approval --max-monthly-increase 1000
  rackctl racks update prod --require-approval=false --reason "the other approver has left"`,
	}, func(ctx context.Context, rack string) error {
		request := client.UpdateRackRequest{
			RoleARN: role.value, ExternalID: externalID.value, MaxNodeIncrease: settings.increase.value,
			Owner: (*client.Owner)(settings.owner.value), NodeRoleARN: settings.nodeRole.value,
		}
		if settings.subnets != nil {
			request.Subnets = &settings.subnets
		}
		if err := c.editGuards(ctx, rack, settings.guards, &request); err != nil {
			return err
		}
		if request == (client.UpdateRackRequest{}) {
			return errors.New("give a setting to change, such as --owner, --role-arn, --label or --require-approval; rackctl racks set-version changes the version")
		}
		request.Reason = reason
		resp, err := c.api.UpdateRackWithResponse(ctx, rack, nil, request)
		if err != nil {
			return withReasonFlag(err)
		}
		c.stderr.Findings(display.Yellow, "Warnings", rack, resp.JSON200.Warnings)
		return c.done(resp.JSON200, "Updating rack "+rack)
	})
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log; loosening a guard needs one")
	cmd.Flags().Var(&role, "role-arn", "the IAM role for rackd to assume; empty for the server's own credentials")
	cmd.Flags().Var(&externalID, "external-id", "the external id that the role asks for; empty for none")
	settings.addTo(cmd)
	return cmd
}

func (c *cli) rackRemoveCommand() *cobra.Command {
	var yes bool
	var reason optional
	cmd := c.onNamedRack(&cobra.Command{
		Use:   "remove [NAME]",
		Short: "Forget a rack, leaving its cluster alone and keeping its history",
	}, func(ctx context.Context, rack string) error {
		if c.rackFlag.value == nil {
			return errors.New("name the rack to remove; RACKD_RACK is not enough for that")
		}
		resp, err := c.api.GetRackWithResponse(ctx, rack)
		switch {
		case err != nil, yes:
		case interactive():
			err = c.ask(ctx, fmt.Sprintf("Forget rack %s and its values? Its cluster is left alone.", rack))
		default:
			err = errors.New("removing a rack needs confirmation, and there is no terminal to ask on; run it again with --yes")
		}
		if err != nil {
			return err
		}
		if _, err := c.api.DeleteRackWithResponse(ctx, rack, &client.DeleteRackParams{Reason: reason.value}); err != nil {
			return withReasonFlag(err)
		}
		return c.done(resp.JSON200, "Removing rack "+rack)
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().Var(&reason, "reason", "why, for the audit log; a rack with a policy or a freeze needs one")
	return cmd
}

func (c *cli) setVersionCommand() *cobra.Command {
	var flags changeFlags
	cmd := c.onRack(&cobra.Command{
		Use:   "set-version VERSION",
		Short: "Move a rack's limits and parameters to those of a version",
		Long:  "Move a rack's node group limits and allowed parameters to those of a version. It installs no Convox software.",
	}, func(ctx context.Context, rack string, args []string) error {
		if err := checkName("a version", args[0]); err != nil {
			return err
		}
		return c.runChange(ctx, rack, titles[client.ApplyKindVersion], flags, client.PlanRequest{Version: args[0]})
	})
	flags.addTo(cmd)
	addOverwrite(cmd, &flags.overwriteDrift)
	return cmd
}
