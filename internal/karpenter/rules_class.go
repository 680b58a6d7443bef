package karpenter

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rackd/rackd/internal/karpenter/document"
	"github.com/rackd/rackd/internal/params"
	"github.com/rackd/rackd/internal/wording"
)

var classRules = map[string]rule{
	".amiFamily":                            onText(retiredProblem),
	".amiSelectorTerms[].alias":             onText(aliasProblem),
	".blockDeviceMappings":                  diskProblems,
	".blockDeviceMappings[].ebs":            volumeProblems,
	".blockDeviceMappings[].ebs.volumeSize": onText(volumeSizeProblem),
	".kubelet.evictionHard[]":               onText(thresholdProblem),
	".kubelet.evictionSoft[]":               onText(thresholdProblem),
	".kubelet.evictionSoftGracePeriod[]":    onText(gracePeriodProblem),
	".kubelet.kubeReserved[]":               onText(quantityProblem),
	".kubelet.systemReserved[]":             onText(quantityProblem),
	".tags":                                 tagProblems,
}

// volumeSizeProblem catches a unit with no number, which the CRD's pattern lets through.
func volumeSizeProblem(size string) string {
	if size == "T" || size == "Ti" {
		return "needs a number before its unit"
	}
	return ""
}

// aliasProblem catches the aliases on which the controller exits.
func aliasProblem(alias string) string {
	if strings.Count(alias, "@") != 1 {
		return "must be family@version with exactly one @, such as al2023@v20250915, not " + wording.Quote(alias)
	}
	return ""
}

// thresholdProblem catches what the CRD's pattern lets through, and the controller then panics on.
func thresholdProblem(text string) string {
	if !IsThreshold(text) {
		return "must be a percentage or " + anyQuantity + ", not " + wording.Quote(text)
	}
	return ""
}

// IsThreshold reports whether Karpenter can read an eviction threshold.
func IsThreshold(text string) bool {
	if number, percent := strings.CutSuffix(text, "%"); percent {
		share, err := strconv.ParseFloat(number, 64)
		return err == nil && share >= 0 && share <= 100
	}
	_, ok := parseQuantity(text)
	return ok
}

// diskProblems requires the fields that the CRD leaves optional and the controller dereferences.
func diskProblems(list any) (problems []problem) {
	seen := map[string]int{}
	for i, disk := range asList(list) {
		if asObject(disk) == nil {
			continue // the schema has refused it
		}
		if document.At(disk, "ebs") == nil {
			problems = append(problems, problem{indexStep(i) + ".ebs", `is required, such as {"volumeSize": "50Gi"}: Karpenter's controller crashes on a disk without it`})
		}
		device := document.At(disk, "deviceName")
		switch first, twice := seen[asString(device)]; {
		case device == nil || device == "":
			problems = append(problems, problem{indexStep(i) + ".deviceName", "is required, such as " + rootDevice})
		case twice:
			problems = append(problems, problem{indexStep(i) + ".deviceName", fmt.Sprintf("repeats %s, the device of entry %d", describe(device), first)})
		default:
			seen[asString(device)] = i
		}
	}
	return problems
}

// volumeLimits are EBS's. A type with no IOPS limits takes no IOPS.
var volumeLimits = map[string]struct{ leastGiB, mostGiB, leastIOPS, mostIOPS, iopsPerGiB int }{
	"gp2": {leastGiB: 1, mostGiB: 16384}, "gp3": {1, 65536, 3000, 80000, 500},
	"io1": {4, 16384, 100, 64000, 50}, "io2": {4, 65536, 100, 256000, 1000},
	"st1": {leastGiB: 125, mostGiB: 16384}, "sc1": {leastGiB: 125, mostGiB: 16384}, "standard": {leastGiB: 1, mostGiB: 1024},
}

// volumeProblems are the volumes that EC2 does not create. One with no type has its image's, which is not known here.
func volumeProblems(ebs any) (problems []problem) {
	add := func(field, format string, args ...any) {
		problems = append(problems, problem{"." + field, fmt.Sprintf(format, args...)})
	}
	if document.Text(ebs, "kmsKeyID") != "" && document.At(ebs, "encrypted") != true && document.At(ebs, "snapshotID") == nil {
		add("encrypted", "must be true, since EC2 takes a kmsKeyID only with it")
	}
	kind := document.Text(ebs, "volumeType")
	limits, known := volumeLimits[kind]
	if !known {
		return problems
	}
	gib := limits.mostGiB // a snapshot's size is not known
	if size, ok := parseQuantity(document.Text(ebs, "volumeSize")); ok {
		gib = int(math.Ceil(size.AsApproximateFloat64() / (1 << 30)))
	}
	if gib < limits.leastGiB || gib > limits.mostGiB {
		add("volumeSize", "must be from %dGi to %dGi for %s, not %s", limits.leastGiB, limits.mostGiB, kind, document.Text(ebs, "volumeSize"))
		return problems
	}
	// Karpenter leaves out a zero.
	iops, throughput := asInt(document.At(ebs, "iops")), asInt(document.At(ebs, "throughput"))
	switch most := min(limits.mostIOPS, max(limits.leastIOPS, gib*limits.iopsPerGiB)); {
	case iops == 0 && needsIOPS(kind):
		add("iops", "is required, since EC2 creates no %s volume without it", kind)
	case iops != 0 && most == 0:
		add("iops", "is only for gp3, io1 and io2 volumes, and this is %s", kind)
	case iops != 0 && (iops < limits.leastIOPS || iops > most):
		add("iops", "must be from %d to %d for %d GiB of %s, not %d", limits.leastIOPS, most, gib, kind, iops)
	}
	const leastThroughput, mostThroughput = 125, 2000
	switch _, most := params.GP3(gib, iops, mostThroughput); {
	case throughput != 0 && kind != params.VolumeGP3:
		add("throughput", "is only for gp3 volumes, and this is %s", kind)
	case throughput != 0 && (throughput < leastThroughput || throughput > most):
		add("throughput", "must be from %d to %d MiB/s, which is at most a quarter of the IOPS, not %d", leastThroughput, most, throughput)
	}
	return problems
}

// tagProblems are the tags with which EC2 launches nothing.
func tagProblems(value any) (problems []problem) {
	const most, addedByKarpenter = 50, 4
	tags := asObject(value)
	if len(tags)+addedByKarpenter > most {
		return []problem{{"", fmt.Sprintf("has %d entries with the rack's own, and Karpenter adds %d, but EC2 allows %d", len(tags), addedByKarpenter, most)}}
	}
	for _, key := range sortedKeys(tags) {
		switch {
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			problems = append(problems, problem{wording.PathStep(key), "cannot be set: AWS reserves the keys that start with aws:"})
		case utf8.RuneCountInString(key) > params.MaxTagKey || utf8.RuneCountInString(asString(tags[key])) > params.MaxTagValue:
			problems = append(problems, problem{wording.PathStep(key), fmt.Sprintf("is too long: a key has at most %d characters and a value %d", params.MaxTagKey, params.MaxTagValue)})
		}
	}
	return problems
}
