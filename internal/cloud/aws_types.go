package cloud

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/rackd/rackd/internal/rack"
)

const (
	typesLife    = time.Hour
	typesTimeout = 2 * time.Minute
)

type typeCache struct {
	flight singleflight.Group
	list   atomic.Pointer[[]rack.InstanceType]
}

func (a *awsClient) InstanceTypes(ctx context.Context) ([]rack.InstanceType, error) {
	cache := &a.region.types
	if list := cache.list.Load(); list != nil {
		return *list, nil
	}
	fetched := cache.flight.DoChan("", func() (any, error) {
		if list := cache.list.Load(); list != nil {
			return *list, nil
		}
		// Others may be waiting for this fetch, applies among them, so it takes neither the lifetime nor
		// the low priority of the caller who began it.
		ctx, cancel := context.WithTimeout(context.Background(), typesTimeout)
		defer cancel()
		list, err := a.fetchTypes(ctx)
		if err == nil {
			cache.list.Store(&list)
			time.AfterFunc(typesLife, func() { cache.list.Store(nil) })
		}
		return list, err
	})
	select {
	case result := <-fetched:
		return result.Val.([]rack.InstanceType), a.failed("list instance types", result.Err)
	case <-ctx.Done():
		return nil, a.failed("list instance types", ctx.Err())
	}
}

func (a *awsClient) fetchTypes(ctx context.Context) ([]rack.InstanceType, error) {
	var list []rack.InstanceType
	var offered map[string][]rack.Zone
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		offered, err = a.offerings(ctx)
		return err
	})
	reads.Go(func() error {
		pages := ec2.NewDescribeInstanceTypesPaginator(a.ec2(), &ec2.DescribeInstanceTypesInput{MaxResults: new(int32(100))})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, info := range page.InstanceTypes {
				list = append(list, typeFromEC2(info))
			}
		}
		return nil
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for i := range list {
		list[i].Zones = offered[list[i].Name]
		slices.SortFunc(list[i].Zones, func(a, b rack.Zone) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(list, func(a, b rack.InstanceType) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}

// offerings maps each instance type to the zones that offer it.
func (a *awsClient) offerings(ctx context.Context) (map[string][]rack.Zone, error) {
	described, err := a.ec2().DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	zones := map[string]rack.Zone{}
	for _, zone := range described.AvailabilityZones {
		name := aws.ToString(zone.ZoneName)
		zones[name] = rack.Zone{Name: name, ID: aws.ToString(zone.ZoneId)}
	}
	offered := map[string][]rack.Zone{}
	pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(a.ec2(), &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, MaxResults: new(int32(1000)),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, offering := range page.InstanceTypeOfferings {
			name, location := string(offering.InstanceType), aws.ToString(offering.Location)
			offered[name] = append(offered[name], cmp.Or(zones[location], rack.Zone{Name: location}))
		}
	}
	return offered, nil
}

func typeFromEC2(info types.InstanceTypeInfo) rack.InstanceType {
	processor, network := valueOf(info.ProcessorInfo), valueOf(info.NetworkInfo)
	result := rack.InstanceType{
		Name:                string(info.InstanceType),
		Arch:                "amd64",
		VCPUs:               toInt(valueOf(info.VCpuInfo).DefaultVCpus),
		MemoryMiB:           int(aws.ToInt64(valueOf(info.MemoryInfo).SizeInMiB)),
		CPUManufacturer:     aws.ToString(processor.Manufacturer),
		ClockSpeedMHz:       int(math.Round(aws.ToFloat64(processor.SustainedClockSpeedInGhz) * 1000)),
		Hypervisor:          string(info.Hypervisor),
		BareMetal:           aws.ToBool(info.BareMetal),
		EBSBandwidthMbps:    toInt(valueOf(valueOf(info.EbsInfo).EbsOptimizedInfo).MaximumBandwidthInMbps),
		EncryptionInTransit: aws.ToBool(network.EncryptionInTransitSupported),
		NetworkInterfaces:   toInt(network.MaximumNetworkInterfaces),
		IPv4PerInterface:    toInt(network.Ipv4AddressesPerInterface),
		EFAs:                toInt(valueOf(network.EfaInfo).MaximumEfaInterfaces),
	}
	for _, arch := range processor.SupportedArchitectures {
		if strings.HasPrefix(string(arch), "arm64") {
			result.Arch = "arm64"
		}
	}
	for _, class := range info.SupportedUsageClasses {
		if class == types.UsageClassTypeOnDemand || class == types.UsageClassTypeSpot {
			result.CapacityTypes = append(result.CapacityTypes, string(class))
		}
	}
	// Pods get addresses from the default network card alone.
	if card := toInt(network.DefaultNetworkCardIndex); card < len(network.NetworkCards) {
		result.NetworkInterfaces = toInt(network.NetworkCards[card].MaximumNetworkInterfaces)
	}
	if storage := valueOf(info.InstanceStorageInfo); storage.NvmeSupport != types.EphemeralNvmeSupportUnsupported {
		result.LocalNVMeGB = int(aws.ToInt64(storage.TotalSizeInGB))
	}
	if gpus := valueOf(info.GpuInfo).Gpus; len(gpus) > 0 {
		result.GPU = &rack.Accelerator{
			Name: aws.ToString(gpus[0].Name), Manufacturer: aws.ToString(gpus[0].Manufacturer),
			Count: toInt(gpus[0].Count), MemoryMiB: toInt(valueOf(gpus[0].MemoryInfo).SizeInMiB),
		}
	}
	if devices := valueOf(info.NeuronInfo).NeuronDevices; len(devices) > 0 {
		result.Neuron = &rack.Accelerator{
			Name: aws.ToString(devices[0].Name), Manufacturer: "AWS", Count: toInt(devices[0].Count),
			Cores: toInt(valueOf(devices[0].CoreInfo).Count), MemoryMiB: toInt(valueOf(devices[0].MemoryInfo).SizeInMiB),
		}
	}
	return result
}
