package sandbox

import (
	"strconv"
	"time"

	"github.com/rackd/rackd/internal/rack"
)

func number(name string, n int) element { return leaf(name, strconv.Itoa(n)) }

// ec2Page is one page of a list, as the set of that name.
func ec2Page[T any](s *Sandbox, call *rpc, set string, items []T, most int, item func(T) element) []element {
	items, next := page(s, items, call.form.Get("NextToken"), pageLimit(call.form.Get("MaxResults"), most))
	list := parent(set)
	for _, each := range items {
		list.Children = append(list.Children, item(each))
	}
	if next == "" {
		return []element{list}
	}
	return []element{list, leaf("nextToken", next)}
}

// ownDryRuns are the operations whose handlers check a dry run's parameters. Any other dry run only needs permission.
var ownDryRuns = map[string]bool{"RunInstances": true, "CreateFleet": true}

// answerDryRun also denies a creation with tags while CreateTags is denied, as EC2 does.
func (s *Sandbox) answerDryRun(call *rpc) *refusal {
	tagging := *call.exchange
	tagging.Op = "CreateTags"
	if call.form.Has("TagSpecification.1.ResourceType") && s.faults.holds(tagging.Call, AccessDenied) {
		return queryProtocol{}.injected(&tagging, AccessDenied)
	}
	return dryRunPassed
}

func (s *Sandbox) describeZones(call *rpc) (reply, *refusal) {
	list := parent("availabilityZoneInfo")
	for _, letter := range zoneLetters {
		zone := zoneOf(call.Region, string(letter))
		list.Children = append(list.Children, parent("item", leaf("zoneName", zone.Name), leaf("zoneId", zone.ID)))
	}
	return []element{list}, nil
}

func (s *Sandbox) describeOfferings(call *rpc) (reply, *refusal) {
	type offering struct{ name, zone string }
	var offerings []offering
	for _, t := range InstanceTypes(call.Region) {
		for _, zone := range t.Zones {
			offerings = append(offerings, offering{t.Name, zone.Name})
		}
	}
	return ec2Page(s, call, "instanceTypeOfferingSet", offerings, 1000, func(o offering) element {
		return parent("item", leaf("instanceType", o.name), leaf("locationType", "availability-zone"), leaf("location", o.zone))
	}), nil
}

func (s *Sandbox) describeInstanceTypes(call *rpc) (reply, *refusal) {
	return ec2Page(s, call, "instanceTypeSet", InstanceTypes(call.Region), 100, typeElement), nil
}

// spotPrice is a plausible price for an hour, in dollars.
func spotPrice(t rack.InstanceType) float64 {
	price := 0.01*float64(t.VCPUs) + 0.0015*float64(t.MemoryMiB)/1024
	if t.GPU != nil || t.Neuron != nil {
		price *= 3
	}
	return price
}

func (*Sandbox) describeSpotPrices(call *rpc) (reply, *refusal) {
	list, now := parent("spotPriceHistorySet"), time.Now().UTC().Format(time.RFC3339)
	for _, t := range InstanceTypes(call.Region) {
		for _, zone := range t.Zones {
			list.Children = append(list.Children, parent("item", leaf("instanceType", t.Name), leaf("availabilityZone", zone.Name),
				leaf("spotPrice", strconv.FormatFloat(spotPrice(t), 'f', 4, 64)), leaf("timestamp", now)))
		}
	}
	return []element{list}, nil
}

func typeElement(t rack.InstanceType) element {
	arch := "x86_64"
	if t.Arch == "arm64" {
		arch = "arm64"
	}
	classes := parent("supportedUsageClasses")
	for _, class := range t.CapacityTypes {
		classes.Children = append(classes.Children, leaf("item", class))
	}
	fields := []element{
		leaf("instanceType", t.Name), leaf("hypervisor", t.Hypervisor), leaf("bareMetal", strconv.FormatBool(t.BareMetal)), classes,
		parent("processorInfo", parent("supportedArchitectures", leaf("item", arch)), leaf("manufacturer", t.CPUManufacturer),
			leaf("sustainedClockSpeedInGhz", strconv.FormatFloat(float64(t.ClockSpeedMHz)/1000, 'f', -1, 64))),
		parent("vCpuInfo", number("defaultVCpus", t.VCPUs)),
		parent("memoryInfo", number("sizeInMiB", t.MemoryMiB)),
		parent("ebsInfo", leaf("ebsOptimizedSupport", "default"), parent("ebsOptimizedInfo", number("maximumBandwidthInMbps", t.EBSBandwidthMbps))),
		parent("networkInfo", number("maximumNetworkInterfaces", t.NetworkInterfaces), number("ipv4AddressesPerInterface", t.IPv4PerInterface),
			leaf("encryptionInTransitSupported", strconv.FormatBool(t.EncryptionInTransit)),
			number("defaultNetworkCardIndex", 0),
			parent("networkCards", parent("item", number("networkCardIndex", 0), number("maximumNetworkInterfaces", t.NetworkInterfaces))),
			parent("efaInfo", number("maximumEfaInterfaces", t.EFAs))),
	}
	if t.LocalNVMeGB > 0 {
		fields = append(fields, parent("instanceStorageInfo", number("totalSizeInGB", t.LocalNVMeGB), leaf("nvmeSupport", "required")))
	}
	if gpu := t.GPU; gpu != nil {
		fields = append(fields, parent("gpuInfo", parent("gpus", deviceElement(gpu, leaf("manufacturer", gpu.Manufacturer)))))
	}
	if device := t.Neuron; device != nil {
		fields = append(fields, parent("neuronInfo", parent("neuronDevices", deviceElement(device, parent("coreInfo", number("count", device.Cores))))))
	}
	return parent("item", fields...)
}

func deviceElement(device *rack.Accelerator, particular element) element {
	return parent("item", leaf("name", device.Name), number("count", device.Count),
		parent("memoryInfo", number("sizeInMiB", device.MemoryMiB)), particular)
}
