package service

import (
	"cmp"
	"context"
	"maps"

	"github.com/rackd/rackd/internal/plan"
	"github.com/rackd/rackd/internal/rack"
)

// withImported reads the rack's cluster into an import's request.
func (s *Service) withImported(ctx context.Context, c Caller, r rack.Rack, req rack.Request) (rack.Request, error) {
	if err := checkIdle(r, "import"); err != nil { // a cluster in the middle of an apply shows neither the old values nor the new
		return req, err
	}
	cluster, err := s.observe(ctx, c, r.Access, plan.ImportScope)
	if err != nil {
		return req, err
	}
	req.Import.QueueEdits = r.QueueEdits
	err = s.costly(ctx, c, func() (err error) {
		req.Target, req.Import.Findings, err = plan.Import(r, cluster)
		return err
	})
	return req, err
}

// importGate refuses an import if any apply was accepted since the rack was found idle, before its cluster was read.
func importGate(_ context.Context, c *candidate) error {
	req, r := c.apply.Request, c.tx.Rack
	if !req.Kind.Traits().Imports || req.Import.QueueEdits == r.QueueEdits {
		return nil
	}
	return cmp.Or(checkIdle(r, "import"), changedMeanwhile(r.Name))
}

// Export writes the command that gives Convox the rack's values, and lists those that Convox cannot hold.
// An empty format is convox, the only one.
func (s *Service) Export(ctx context.Context, c Caller, name, format string) (command string, cannotHold []rack.Finding, err error) {
	r, err := s.storedRack(ctx, c, name)
	if err = cmp.Or(err, cleanChoice("format", &format, []string{"convox"})); err != nil {
		return "", nil, err
	}
	if !maps.Equal(masked(c, r, maskRack).Values, r.Values) { // a command with the mask in it would destroy the user data
		return "", nil, rack.Errorf(rack.CodeForbidden, "rack %q has user data, which is hidden from viewers: export it with a token of role operator", name)
	}
	err = s.costly(ctx, c, func() error {
		command, cannotHold = plan.ConvoxCommand(r)
		return nil
	})
	return command, cannotHold, err
}
