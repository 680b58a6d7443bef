package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/riverqueue/river"

	"github.com/rackd/rackd/internal/rack"
)

const proposalColumns = `id, rack_id, rack, request, reason, effects, digest, status, detail, author, approver,
	not_before, not_after, apply_id, created_at, closed_at`

// scanProposal reads proposalColumns, and then any further columns into more.
func scanProposal(row pgx.Row, more ...any) (p rack.Proposal, err error) {
	var notBefore, closed pgtype.Timestamptz
	err = row.Scan(append([]any{
		&p.ID, &p.RackID, &p.Rack, &p.Request, &p.Reason, &p.Effects, &p.Digest, &p.Status, &p.Detail, &p.Author, orZero(&p.Approver),
		&notBefore, &p.NotAfter, &p.ApplyID, &p.CreatedAt, &closed,
	}, more...)...)
	p.NotBefore, p.ClosedAt = notBefore.Time, closed.Time
	return p, err
}

func readProposal(ctx context.Context, db querier, id string) (rack.Proposal, error) {
	p, err := scanProposal(db.QueryRow(ctx, `SELECT `+proposalColumns+` FROM proposals WHERE id = $1`, id))
	if errors.Is(err, pgx.ErrNoRows) {
		return p, NoProposal(id)
	}
	return p, err
}

// Proposal reads a proposal, even one whose rack is gone.
func (s *Store) Proposal(ctx context.Context, id string) (rack.Proposal, error) {
	p, err := readProposal(ctx, s.pool, id)
	return p, failed(ctx, "read a proposal", err)
}

// ProposalPage lists the proposals within scope, newest first. If before is given, it lists those older than the one with that id.
func (s *Store) ProposalPage(ctx context.Context, f rack.ProposalFilter, scope rack.Patterns, before string, limit int) (Page[rack.Proposal], error) {
	page, err := readPage(ctx, s.pool, pageQuery{
		rows: `SELECT * FROM proposals WHERE $2 IN ('', rack) AND $3 IN ('', status) AND (NOT $4 OR closed_at IS NULL) AND rack LIKE ANY ($5)
			AND position < CASE $6 WHEN '' THEN 9223372036854775807 ELSE (SELECT position FROM proposals WHERE id = $6) END
			ORDER BY position DESC` + pageLimit,
		args: []any{f.Rack, f.Status, f.Open, likePatterns(scope), before}, order: "position DESC",
		columns: proposalColumns, large: []string{"request", "reason", "effects", "detail"}, replan: true,
	}, limit, func(row pgx.Row) (rack.Proposal, error) { return scanProposal(row) })
	return page, failed(ctx, "list proposals", err)
}

// OpenProposalsBy lists the open proposals that a principal has filed or approved, oldest first, up to a limit. They come without their
// requests and effects, which can be large.
func (s *Store) OpenProposalsBy(ctx context.Context, principalID string, limit int) ([]rack.Proposal, error) {
	open, err := collect(ctx, s.pool, func(row pgx.Row) (p rack.Proposal, err error) {
		err = row.Scan(&p.ID, &p.Rack, &p.Request.Kind, &p.Status)
		return p, err
	}, `SELECT id, rack, request->>'kind', status FROM proposals WHERE closed_at IS NULL AND $1 IN (author->>'id', approver->>'id') ORDER BY position LIMIT $2`,
		principalID, limit)
	return open, failed(ctx, "list open proposals", err)
}

// Proposal reads one of the rack's proposals. Only a holder of the rack's lock changes its status.
func (tx *RackTx) Proposal(ctx context.Context, id string) (rack.Proposal, error) {
	return readProposal(ctx, tx.db, id)
}

// CountOpenProposals counts those of the rack.
func (tx *RackTx) CountOpenProposals(ctx context.Context) (open int, err error) {
	err = tx.db.QueryRow(ctx, `SELECT count(*) FROM proposals WHERE rack_id = $1 AND closed_at IS NULL`, tx.Rack.ID).Scan(&open)
	return open, err
}

// AddProposal stores a new proposal for a worker to look at, and returns it as stored.
func (tx *RackTx) AddProposal(p rack.Proposal) rack.Proposal {
	p.RackID, p.Rack, p.CreatedAt = tx.Rack.ID, tx.Rack.Name, tx.Now
	tx.writes.Queue(`INSERT INTO proposals (`+proposalColumns+`, check_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NULL, $11, $12, '', $13, NULL, $13)`,
		p.ID, p.RackID, p.Rack, p.Request, p.Reason, p.Effects, p.Digest, p.Status, p.Detail, p.Author, orNull(p.NotBefore), p.NotAfter, p.CreatedAt)
	tx.announceProposal(p)
	return p
}

// SaveProposal stores an open proposal's new Status, Detail, Approver and ApplyID. If it is still open,
// a worker looks at it again at checkAt, or when it expires if that is sooner.
func (tx *RackTx) SaveProposal(p rack.Proposal, was rack.ProposalStatus, checkAt time.Time) rack.Proposal {
	if p.Status != was {
		tx.announceProposal(p)
	}
	if !p.Status.Open() {
		p.ClosedAt = tx.Now
	}
	tx.writes.Queue(`UPDATE proposals SET status = $2, detail = $3, approver = $4, apply_id = $5, closed_at = $6,
			check_at = CASE WHEN $6::timestamptz IS NULL THEN least($7, not_after) END WHERE id = $1`,
		p.ID, p.Status, storable(p.Detail), orNull(p.Approver), p.ApplyID, orNull(p.ClosedAt), checkAt)
	return p
}

// CloseProposals ends all of the rack's proposals that have one of these statuses.
func (tx *RackTx) CloseProposals(ctx context.Context, as rack.ProposalStatus, detail string, having ...rack.ProposalStatus) error {
	open, err := collect(ctx, tx.db, func(row pgx.Row) (p rack.Proposal, err error) {
		err = row.Scan(&p.ID, &p.Rack, &p.Reason, &p.Status, &p.Author, orZero(&p.Approver))
		return p, err
	}, `SELECT id, rack, reason, status, author, approver FROM proposals WHERE rack_id = $1 AND closed_at IS NULL AND status = ANY ($2) ORDER BY position`,
		tx.Rack.ID, having)
	for _, p := range open {
		was := p.Status
		p.Status, p.Detail = as, detail
		tx.SaveProposal(p, was, tx.Now)
	}
	return err
}

// wakeProposals has a worker look at the rack's open proposals, since what they depend on has changed.
func (tx *RackTx) wakeProposals() {
	tx.writes.Queue(`UPDATE proposals SET check_at = $2 WHERE rack_id = $1 AND closed_at IS NULL`, tx.Rack.ID, tx.Now)
}

// ScheduleProposals enqueues a look at each proposal that is due one. If the job is lost, the proposal is due
// again after retry. Any number of replicas may call it.
func (s *Store) ScheduleProposals(ctx context.Context, retry time.Duration) error {
	_, err := addJobsFor(ctx, s, func(id string) river.JobArgs { return ProposalArgs{ProposalID: id} }, `WITH due AS (
			SELECT id FROM proposals WHERE check_at <= now() AND id NOT IN (
				SELECT args->>'proposal_id' FROM river_job WHERE state = 'available' AND queue = '`+QueueProposals+`')
			ORDER BY check_at, position LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED
		)
		UPDATE proposals SET check_at = now() + $1::interval WHERE id IN (SELECT id FROM due) RETURNING id`, retry)
	return failed(ctx, "enqueue proposals", err)
}
