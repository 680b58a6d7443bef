package cloud

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/rackd/rackd/internal/rack"
)

func repairToEKS(group rack.NodeGroup) *types.NodeRepairConfig {
	if !group.NodeRepair && group.RepairConfig == nil {
		return nil
	}
	config := valueOf(group.RepairConfig)
	wire := &types.NodeRepairConfig{
		Enabled:                             &group.NodeRepair,
		MaxUnhealthyNodeThresholdCount:      optional(int32(config.MaxUnhealthyCount)),
		MaxUnhealthyNodeThresholdPercentage: optional(int32(config.MaxUnhealthyPercent)),
		MaxParallelNodesRepairedCount:       optional(int32(config.MaxParallelCount)),
		MaxParallelNodesRepairedPercentage:  optional(int32(config.MaxParallelPercent)),
	}
	for _, override := range config.Overrides {
		wire.NodeRepairConfigOverrides = append(wire.NodeRepairConfigOverrides, types.NodeRepairConfigOverrides{
			NodeMonitoringCondition: &override.Condition, NodeUnhealthyReason: &override.Reason,
			MinRepairWaitTimeMins: toInt32(&override.WaitMinutes), RepairAction: types.RepairAction(override.Action),
		})
	}
	return wire
}

// repairFromEKS is nil unless something is set beside whether repair is enabled.
func repairFromEKS(wire types.NodeRepairConfig) *rack.RepairConfig {
	config := rack.RepairConfig{
		MaxUnhealthyCount: toInt(wire.MaxUnhealthyNodeThresholdCount), MaxUnhealthyPercent: toInt(wire.MaxUnhealthyNodeThresholdPercentage),
		MaxParallelCount: toInt(wire.MaxParallelNodesRepairedCount), MaxParallelPercent: toInt(wire.MaxParallelNodesRepairedPercentage),
	}
	for _, override := range wire.NodeRepairConfigOverrides {
		config.Overrides = append(config.Overrides, rack.RepairOverride{
			Condition: aws.ToString(override.NodeMonitoringCondition), Reason: aws.ToString(override.NodeUnhealthyReason),
			WaitMinutes: toInt(override.MinRepairWaitTimeMins), Action: string(override.RepairAction),
		})
	}
	if config.MaxUnhealthyCount+config.MaxUnhealthyPercent+config.MaxParallelCount+config.MaxParallelPercent+len(config.Overrides) == 0 {
		return nil
	}
	return &config
}

func warmPoolToEKS(pool *rack.WarmPool) *types.WarmPoolConfig {
	if pool == nil {
		return nil
	}
	return &types.WarmPoolConfig{
		Enabled: &pool.Enabled, MinSize: toInt32(pool.MinSize), MaxGroupPreparedCapacity: toInt32(pool.MaxPrepared),
		PoolState: types.WarmPoolState(pool.State), ReuseOnScaleIn: optional(pool.ReuseOnScaleIn),
	}
}

// warmPoolFromEKS is nil for a pool that is disabled, which EKS has removed.
func warmPoolFromEKS(wire types.WarmPoolConfig) *rack.WarmPool {
	if !aws.ToBool(wire.Enabled) {
		return nil
	}
	return &rack.WarmPool{
		Enabled: true, MinSize: fromInt32(wire.MinSize), MaxPrepared: fromInt32(wire.MaxGroupPreparedCapacity),
		State: string(wire.PoolState), ReuseOnScaleIn: aws.ToBool(wire.ReuseOnScaleIn),
	}
}

func fromInt32(n *int32) *int {
	if n == nil {
		return nil
	}
	return new(int(*n))
}
