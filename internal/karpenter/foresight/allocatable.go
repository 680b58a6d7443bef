package foresight

import (
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/rack"
)

// Allocatable estimates what a node of that type offers to pods, as Karpenter would. diskGiB is 0
// if it is not known. most has the amounts that no setting of the kubelet can exceed.
func Allocatable(t rack.InstanceType, diskGiB int) (likely, most corev1.ResourceList) {
	most = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(t.VCPUs), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(t.MemoryMiB)<<20, resource.BinarySI),
	}
	// A device plugin can share out a device that is there, so only a missing one sets a bound.
	if t.GPU == nil {
		most[awsv1.ResourceNVIDIAGPU], most[awsv1.ResourceAMDGPU] = resource.Quantity{}, resource.Quantity{}
	}
	if t.Neuron == nil {
		most[awsv1.ResourceAWSNeuron], most[awsv1.ResourceAWSNeuronCore] = resource.Quantity{}, resource.Quantity{}
	}
	var class awsv1.EC2NodeClassSpec
	if diskGiB > 0 {
		size := resource.NewQuantity(int64(diskGiB)<<30, resource.BinarySI)
		class.BlockDeviceMappings = []*awsv1.BlockDeviceMapping{{DeviceName: new("/dev/xvda"), RootVolume: true, EBS: &awsv1.BlockDevice{VolumeSize: size}}}
		if t.LocalNVMeGB == 0 {
			most[corev1.ResourceEphemeralStorage] = *size
		}
	}
	return resolve(t, "", class).Allocatable(), most
}
