package fit

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/wording"
)

// resources are those that the moving pods request, beginning with the three below.
type resources []corev1.ResourceName

const (
	cpu = iota
	memory
	podCount
)

// amounts has an amount for each of the resources, in thousandths. It is +Inf where there is no bound.
type amounts []float64

const onePod = 1000

var unbounded = math.Inf(1)

func resourcesOf(pods []*k8s.Pod) resources {
	others := map[corev1.ResourceName]bool{}
	for _, pod := range pods {
		for name := range pod.Requests {
			others[name] = true
		}
	}
	first := resources{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}
	maps.DeleteFunc(others, func(name corev1.ResourceName, _ bool) bool { return slices.Contains(first, name) })
	return append(first, slices.Sorted(maps.Keys(others))...)
}

// read takes each amount from the list, or else gives it the value of absent.
func (r resources) read(list corev1.ResourceList, absent float64) amounts {
	read := make(amounts, len(r))
	for i, name := range r {
		read[i] = absent
		if quantity, listed := list[name]; listed {
			read[i] = math.Round(quantity.AsApproximateFloat64() * 1000)
		}
	}
	return read
}

func (r resources) requestedBy(needs k8s.Needs) amounts {
	requests := r.read(needs.Requests, 0)
	requests[podCount] = onePod
	return requests
}

// describe writes an amount as in "1500m of cpu".
func (r resources) describe(i int, amount float64) string {
	switch r[i] {
	case corev1.ResourcePods:
		return wording.Count(int(amount/onePod), "pod slot")
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		const mebibyte = 1 << 20
		return resource.NewQuantity(int64(amount/1000/mebibyte)*mebibyte, resource.BinarySI).String() + " of " + string(r[i])
	default:
		return resource.NewMilliQuantity(int64(amount), resource.DecimalSI).String() + " of " + string(r[i])
	}
}

func (a amounts) subtract(b amounts) {
	for i := range a {
		a[i] -= b[i]
	}
}

// holds is how many pods with these requests fit in a.
func (a amounts) holds(requests amounts) float64 {
	count := unbounded
	for i, request := range requests {
		if request > 0 {
			count = min(count, math.Floor(max(0, a[i])/request))
		}
	}
	return count
}
