-- +goose Up

-- A migration cannot read a cluster, so it cannot know what a stored rack has for a new parameter. On those
-- racks each one is unmanaged until a request names it. managed_since maps the names that have left that
-- list to the revision at which they did, for reads of the past.
ALTER TABLE racks
    ADD COLUMN owner text NOT NULL DEFAULT 'rackd' CHECK (owner IN ('rackd', 'convox')),
    ADD COLUMN subnets text[] NOT NULL DEFAULT '{}',
    ADD COLUMN node_role_arn text NOT NULL DEFAULT '',
    ADD COLUMN managed_since jsonb NOT NULL DEFAULT '{}',
    ADD COLUMN unmanaged text[] NOT NULL DEFAULT ARRAY[
        'additional_build_groups_config',
        'additional_karpenter_nodepools_config.defaults', -- no parameter: see params.PoolEntryDefaults
        'additional_node_groups_config',
        'ebs_volume_encryption_enabled',
        'imds_http_hop_limit',
        'imds_http_tokens',
        'imds_tags_enable',
        'karpenter_ami_alias',
        'karpenter_build_disruption_budget_nodes',
        'karpenter_build_imds_hop_limit',
        'karpenter_build_imds_tokens',
        'karpenter_disruption_block_duration',
        'karpenter_disruption_block_schedule',
        'karpenter_node_os',
        'karpenter_node_volume_iops',
        'karpenter_node_volume_throughput',
        'key_pair_name',
        'node_volume_iops',
        'node_volume_throughput',
        'tags'];

-- The racks that exist keep that list, and new ones start with none.
ALTER TABLE racks ALTER COLUMN unmanaged SET DEFAULT '{}';
