package foresight

import (
	"context"
	"maps"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/rack"
)

// controllerDefaults are the controller's settings that bear on a node's capacity.
var controllerDefaults = options.ToContext(context.Background(), &options.Options{VMMemoryOverheadPercent: 0.075})

// resolve has Karpenter's AWS provider derive the labels, capacity and overhead of a type under a
// node class. Zones are left to the catalogue.
func resolve(t rack.InstanceType, region string, class awsv1.EC2NodeClassSpec) *cloudprovider.InstanceType {
	kubelet := ptr.Deref(class.Kubelet, awsv1.KubeletConfiguration{})
	// The provider dereferences both fields, though the schema requires neither.
	disks := slices.DeleteFunc(slices.Clone(class.BlockDeviceMappings), func(disk *awsv1.BlockDeviceMapping) bool {
		return disk == nil || disk.DeviceName == nil || disk.EBS == nil
	})
	// It panics on a threshold that the first release stored, and a plan that corrects one has to read it.
	thresholds := maps.Clone(kubelet.EvictionHard)
	maps.DeleteFunc(thresholds, func(_, value string) bool { return !karpenter.IsThreshold(value) })
	return instancetype.NewInstanceType(controllerDefaults, describe(t), region, nil, nil, disks, class.InstanceStorePolicy,
		kubelet.MaxPods, kubelet.PodsPerCore, kubelet.KubeReserved, kubelet.SystemReserved, thresholds, kubelet.EvictionSoft,
		karpenter.AMIFamily(class), nil)
}

// describe is a type as EC2 describes it, which is what the provider reads.
func describe(t rack.InstanceType) ec2types.InstanceTypeInfo {
	arch := ec2types.ArchitectureType(strings.Replace(t.Arch, "amd64", "x86_64", 1))
	info := ec2types.InstanceTypeInfo{
		InstanceType: ec2types.InstanceType(t.Name),
		Hypervisor:   ec2types.InstanceTypeHypervisor(t.Hypervisor),
		VCpuInfo:     &ec2types.VCpuInfo{DefaultVCpus: new(int32(t.VCPUs))},
		MemoryInfo:   &ec2types.MemoryInfo{SizeInMiB: new(int64(t.MemoryMiB))},
		ProcessorInfo: &ec2types.ProcessorInfo{
			SupportedArchitectures:   []ec2types.ArchitectureType{arch},
			Manufacturer:             &t.CPUManufacturer,
			SustainedClockSpeedInGhz: new(float64(t.ClockSpeedMHz) / 1000),
		},
		NetworkInfo: &ec2types.NetworkInfo{
			EncryptionInTransitSupported: &t.EncryptionInTransit,
			DefaultNetworkCardIndex:      new(int32(0)),
			NetworkCards:                 []ec2types.NetworkCardInfo{{MaximumNetworkInterfaces: new(int32(t.NetworkInterfaces))}},
			Ipv4AddressesPerInterface:    new(int32(t.IPv4PerInterface)),
			EfaInfo:                      &ec2types.EfaInfo{MaximumEfaInterfaces: new(int32(t.EFAs))},
		},
	}
	if t.LocalNVMeGB > 0 {
		info.InstanceStorageInfo = &ec2types.InstanceStorageInfo{NvmeSupport: ec2types.EphemeralNvmeSupportRequired, TotalSizeInGB: new(int64(t.LocalNVMeGB))}
	}
	if t.EBSBandwidthMbps > 0 {
		info.EbsInfo = &ec2types.EbsInfo{
			EbsOptimizedSupport: ec2types.EbsOptimizedSupportDefault,
			EbsOptimizedInfo:    &ec2types.EbsOptimizedInfo{MaximumBandwidthInMbps: new(int32(t.EBSBandwidthMbps))},
		}
	}
	if gpu := t.GPU; gpu != nil {
		info.GpuInfo = &ec2types.GpuInfo{Gpus: []ec2types.GpuDeviceInfo{{
			Name: &gpu.Name, Manufacturer: &gpu.Manufacturer, Count: new(int32(gpu.Count)),
			MemoryInfo: &ec2types.GpuDeviceMemoryInfo{SizeInMiB: new(int32(gpu.MemoryMiB))},
		}}}
	}
	if neuron := t.Neuron; neuron != nil {
		info.NeuronInfo = &ec2types.NeuronInfo{NeuronDevices: []ec2types.NeuronDeviceInfo{{
			Name: &neuron.Name, Count: new(int32(neuron.Count)),
			CoreInfo: &ec2types.NeuronDeviceCoreInfo{Count: new(int32(neuron.Cores))},
		}}}
	}
	return info
}
