package sandbox

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rackd/rackd/internal/rack"
)

// zoneLetters are the zones of every region.
const zoneLetters = "abc"

// family is a rule that makes instance types. Its figures are plausible, and not EC2's own.
type family struct {
	names     string // families that follow the same rule
	sizes     string // each SIZE, or SIZE:DEVICES where that is not one
	mibPerCPU int
	zones     string // the letters of the zones that offer it; empty means all
	gpu       *rack.Accelerator
	neuron    *rack.Accelerator
}

const (
	burstSizes    = "nano micro small medium large xlarge 2xlarge"
	flexSizes     = "large xlarge 2xlarge 4xlarge 8xlarge"
	usualSizes    = flexSizes + " 12xlarge 16xlarge 24xlarge metal"
	computeSizes  = "large xlarge 2xlarge 4xlarge 9xlarge 12xlarge 18xlarge 24xlarge metal"
	gravitonSizes = "medium " + flexSizes + " 12xlarge 16xlarge metal"
	gpuSizes      = "xlarge 2xlarge 4xlarge 8xlarge 12xlarge:4 16xlarge"
)

func nvidia(name string, mib int) *rack.Accelerator {
	return &rack.Accelerator{Name: name, Manufacturer: "NVIDIA", MemoryMiB: mib}
}

func neuron(name string, cores, mib int) *rack.Accelerator {
	return &rack.Accelerator{Name: name, Manufacturer: "AWS", Cores: cores, MemoryMiB: mib}
}

var families = []family{
	{names: "t3 t3a t4g", sizes: burstSizes, mibPerCPU: 4096},
	{names: "m5 m5d m6i m6a m7i", sizes: usualSizes, mibPerCPU: 4096},
	{names: "c5 c5d", sizes: computeSizes, mibPerCPU: 2048},
	{names: "c6i c6a c7i", sizes: usualSizes, mibPerCPU: 2048},
	{names: "r5 r6i r7i", sizes: usualSizes, mibPerCPU: 8192},
	{names: "m5a", sizes: flexSizes, mibPerCPU: 4096},
	{names: "m6g m6gd m7g", sizes: gravitonSizes, mibPerCPU: 4096},
	{names: "c6g c7g", sizes: gravitonSizes, mibPerCPU: 2048},
	{names: "r6g r7g", sizes: gravitonSizes, mibPerCPU: 8192},
	{names: "m7i-flex", sizes: flexSizes, mibPerCPU: 4096},
	{names: "c7i-flex", sizes: flexSizes, mibPerCPU: 2048},
	{names: "m7a", sizes: "medium " + flexSizes, mibPerCPU: 4096, zones: "ab"},
	{names: "g4dn", sizes: gpuSizes + " metal:8", mibPerCPU: 4096, gpu: nvidia("T4", 16384)},
	{names: "g4ad", sizes: "xlarge 2xlarge 4xlarge 8xlarge:2 16xlarge:4", mibPerCPU: 4096, zones: "ab",
		gpu: &rack.Accelerator{Name: "Radeon Pro V520", Manufacturer: "AMD", MemoryMiB: 8192}},
	{names: "g5", sizes: gpuSizes + " 24xlarge:4 48xlarge:8", mibPerCPU: 4096, gpu: nvidia("A10G", 22888)},
	{names: "g5g", sizes: "xlarge 2xlarge 4xlarge 8xlarge 16xlarge:2 metal:2", mibPerCPU: 2048, zones: "ab", gpu: nvidia("T4g", 16384)},
	{names: "g6", sizes: gpuSizes + " 24xlarge:4 48xlarge:8", mibPerCPU: 4096, gpu: nvidia("L4", 22888)},
	{names: "g6e", sizes: gpuSizes, mibPerCPU: 8192, gpu: nvidia("L40S", 45776)},
	{names: "g6f", sizes: "large:0 xlarge:0 2xlarge:0 4xlarge:0", mibPerCPU: 4096, gpu: nvidia("L4", 2861)},
	{names: "gr6f", sizes: "4xlarge:0", mibPerCPU: 8192, gpu: nvidia("L4", 11444)},
	{names: "p3", sizes: "2xlarge 8xlarge:4 16xlarge:8", mibPerCPU: 7808, zones: "ab", gpu: nvidia("V100", 16384)},
	{names: "p4d", sizes: "24xlarge:8", mibPerCPU: 12288, zones: "ab", gpu: nvidia("A100", 40960)},
	{names: "p5", sizes: "48xlarge:8", mibPerCPU: 10923, zones: "a", gpu: nvidia("H100", 81920)},
	{names: "inf1", sizes: "xlarge 2xlarge 6xlarge:4 24xlarge:16", mibPerCPU: 2048, neuron: neuron("Inferentia", 4, 8192)},
	{names: "inf2", sizes: "xlarge 8xlarge 24xlarge:6 48xlarge:12", mibPerCPU: 4096, neuron: neuron("Inferentia2", 2, 32768)},
	{names: "trn1", sizes: "2xlarge 32xlarge:16", mibPerCPU: 4096, zones: "c", neuron: neuron("Trainium", 2, 32768)},
}

// burstMiB is the memory of the burstable sizes below large, which all have two vCPUs.
var burstMiB = map[string]int{"nano": 512, "micro": 1024, "small": 2048, "medium": 4096}

// typeTable holds every type by name, with only the letter as each zone's name.
var typeTable = sync.OnceValue(func() map[string]rack.InstanceType {
	table := map[string]rack.InstanceType{}
	for _, f := range families {
		for name := range strings.FieldsSeq(f.names) {
			for size := range strings.FieldsSeq(f.sizes) {
				made := f.instanceType(name, size)
				table[made.Name] = made
			}
		}
	}
	return table
})

// InstanceTypes lists the types that the sandbox offers in a region, sorted by name.
func InstanceTypes(region string) []rack.InstanceType {
	var list []rack.InstanceType
	for _, t := range typeTable() {
		t.Zones = slices.Clone(t.Zones)
		for i, letter := range t.Zones {
			t.Zones[i] = zoneOf(region, letter.Name)
		}
		list = append(list, t)
	}
	slices.SortFunc(list, func(a, b rack.InstanceType) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// zoneOf gives zone b of us-east-2 the id use2-az2.
func zoneOf(region, letter string) rack.Zone {
	id := ""
	for i, part := range strings.Split(region, "-") {
		if i > 0 {
			part = part[:min(1, len(part))]
		}
		id += part
	}
	return rack.Zone{Name: region + letter, ID: id + "-az" + strconv.Itoa(strings.Index(zoneLetters, letter)+1)}
}

func offeredIn(t rack.InstanceType, zone string) bool {
	return slices.ContainsFunc(t.Zones, func(letter rack.Zone) bool { return strings.HasSuffix(zone, letter.Name) })
}

func (f family) instanceType(name, size string) rack.InstanceType {
	size, count, _ := strings.Cut(size, ":")
	devices, _ := strconv.Atoi(cmp.Or(count, "1"))
	digit := strings.IndexAny(name, "123456789")
	generation := int(name[digit] - '0')
	traits, _, _ := strings.Cut(name[digit+1:], "-")

	t := rack.InstanceType{
		Name: name + "." + size, Arch: "amd64", CPUManufacturer: "Intel", Hypervisor: "nitro",
		CapacityTypes: []string{"on-demand", "spot"}, ClockSpeedMHz: 2200 + 150*generation,
		EncryptionInTransit: generation >= 6 || f.gpu != nil || f.neuron != nil,
		GPU:                 withCount(f.gpu, devices), Neuron: withCount(f.neuron, devices),
	}
	switch {
	case strings.HasPrefix(traits, "g"):
		t.Arch, t.CPUManufacturer = "arm64", "AWS"
	case strings.HasPrefix(traits, "a"):
		t.CPUManufacturer = "AMD"
	}
	t.VCPUs = vcpusOf(size, t.Arch)
	t.MemoryMiB = t.VCPUs * f.mibPerCPU
	if mib, small := burstMiB[size]; small && f.sizes == burstSizes {
		t.VCPUs, t.MemoryMiB = 2, mib
	}
	if size == "metal" {
		t.BareMetal, t.Hypervisor = true, ""
	}
	if strings.Contains(traits, "d") || f.gpu != nil && t.Arch == "amd64" {
		t.LocalNVMeGB = 75 * t.VCPUs / 2
	}
	t.EBSBandwidthMbps = max(4750, 250*t.VCPUs)
	t.NetworkInterfaces, t.IPv4PerInterface = networkOf(t)
	if t.VCPUs >= 96 {
		t.EFAs = 1
	}
	for _, letter := range cmp.Or(f.zones, zoneLetters) {
		t.Zones = append(t.Zones, rack.Zone{Name: string(letter)})
	}
	return t
}

func withCount(device *rack.Accelerator, count int) *rack.Accelerator {
	if device == nil {
		return nil
	}
	counted := *device
	counted.Count = count
	return &counted
}

func vcpusOf(size, arch string) int {
	multiple, large := strings.CutSuffix(size, "xlarge")
	switch {
	case large:
		n, _ := strconv.Atoi(cmp.Or(multiple, "1"))
		return 4 * n
	case size == "metal" && arch == "arm64":
		return 64
	case size == "metal":
		return 96
	case size == "medium":
		return 1
	}
	return 2
}

func networkOf(t rack.InstanceType) (interfaces, addresses int) {
	switch {
	case t.VCPUs >= 64:
		return 15, 50
	case t.VCPUs >= 16:
		return 8, 30
	case t.VCPUs >= 4:
		return 4, 15
	case t.MemoryMiB >= 4096:
		return 3, 10
	}
	return 3, 4
}
