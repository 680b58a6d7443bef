package foresight

import (
	"maps"
	"math"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"

	"github.com/rackd/rackd/internal/rack"
)

const (
	priceRegion = "us-east-1"
	// priceDate is only in a comment of the table's source; a test compares the two.
	priceDate     = "2026-01-21"
	hoursPerMonth = 730
)

func listPrice(instanceType string) (price float64, known bool) {
	price, known = pricing.InitialOnDemandPricesAWS[priceRegion][ec2types.InstanceType(instanceType)]
	return price, known
}

// Cost prices a change in the number of nodes of each instance type. One unknown price makes the
// total unknown.
func Cost(delta map[string]int) rack.Cost {
	cost := rack.Cost{PriceRegion: priceRegion, PriceDate: priceDate}
	hourly := 0.0
	for _, name := range slices.Sorted(maps.Keys(delta)) {
		price, known := listPrice(name)
		if !known && delta[name] != 0 {
			cost.UnknownTypes = append(cost.UnknownTypes, name)
		}
		hourly += price * float64(delta[name])
	}
	if len(cost.UnknownTypes) == 0 {
		cost.Hourly, cost.Monthly = new(round(hourly, 6)), new(round(hourly*hoursPerMonth, 2))
	}
	return cost
}

// MonthlyRise is the part of Cost that has prices, and the types without one that gain nodes.
func MonthlyRise(delta map[string]int) (dollars float64, unpriced []string) {
	for _, name := range slices.Sorted(maps.Keys(delta)) {
		price, known := listPrice(name)
		if !known && delta[name] > 0 {
			unpriced = append(unpriced, name)
		}
		dollars += price * float64(delta[name]) * hoursPerMonth
	}
	return round(dollars, 2), unpriced
}

func round(amount float64, places int) float64 {
	scale := math.Pow10(places)
	if rounded := math.Round(amount*scale) / scale; rounded != 0 {
		return rounded
	}
	return 0 // never -0
}
