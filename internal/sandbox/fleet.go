package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// fleetInstance is an instance that CreateFleet launched, as Karpenter's are. It is in no node group.
type fleetInstance struct {
	id, instanceType, image, subnet string
	spot, terminated                bool
	securityGroups                  []string
	tags                            map[string]string
	launched, boots                 time.Time
}

func (i *fleetInstance) zone() string { return strings.TrimPrefix(i.subnet, subnetPrefix) }

func (i *fleetInstance) state() string {
	if i.terminated {
		return "terminated"
	}
	return "running"
}

// Instance is a running instance that Karpenter's own controller launched.
type Instance struct {
	ProviderID, Type string
	// Booted is true once Timing.Join has passed, unless joins are held.
	Booted bool
}

// Instances lists the cluster's instances outside node groups, oldest first.
func (c *Cluster) Instances() (list []Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	for _, i := range c.sandbox.region(c.key.place).instances {
		if !i.terminated && i.tags["eks:eks-cluster-name"] == c.key.name {
			list = append(list, Instance{"aws:///" + i.zone() + "/" + i.id, i.instanceType, !c.held && time.Now().After(i.boots)})
		}
	}
	return list
}

var dryRunPassed = refuse(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")

func (call *rpc) dryRun() bool { return call.form.Get("DryRun") == "true" }

// launchTemplate is the template of that name, if an instance can start from it.
func (call *rpc) launchTemplate(name string) (*template, *refusal) {
	found := call.region.Templates[name]
	if found == nil {
		return nil, noTemplateNamed(name)
	}
	if disk := found.summary().Disk; disk > 0 && disk < imageGiB {
		return nil, refuse(http.StatusBadRequest, "InvalidBlockDeviceMapping",
			"Volume of size %dGB is smaller than the image's snapshot, expect size >= %dGB", disk, imageGiB)
	}
	return found, nil
}

func (*Sandbox) runInstances(call *rpc) (reply, *refusal) {
	if !call.dryRun() {
		return nil, refuse(http.StatusBadRequest, "InvalidAction", "The sandbox serves ec2:RunInstances only as a dry run.")
	}
	_, refused := call.launchTemplate(call.form.Get("LaunchTemplate.LaunchTemplateName"))
	return nil, cmp.Or(refused, dryRunPassed)
}

// fleetOption is one of the ways to launch that a fleet offers.
type fleetOption struct {
	template, instanceType, image, subnet string
	cost                                  float64
}

// cheapestOption goes by the priorities, where the request has them. Otherwise it has no real
// prices to go by, and takes the first of the smallest types.
func cheapestOption(fields map[string]string) (best fleetOption, found bool) {
	for _, config := range itemsOf(under(fields, "LaunchTemplateConfigs")) {
		for _, override := range itemsOf(under(config, "Overrides")) {
			option := fleetOption{
				template: config["LaunchTemplateSpecification.LaunchTemplateName"], instanceType: override["InstanceType"],
				image: override["ImageId"], subnet: override["SubnetId"],
			}
			var err error
			if option.cost, err = strconv.ParseFloat(override["Priority"], 64); err != nil {
				option.cost = spotPrice(typeTable()[option.instanceType])
			}
			if !found || option.cost < best.cost {
				best, found = option, true
			}
		}
	}
	return best, found
}

func (s *Sandbox) createFleet(call *rpc) (reply, *refusal) {
	fields := call.fields()
	option, found := cheapestOption(fields)
	if !found {
		return nil, refuse(http.StatusBadRequest, "MissingParameter", "The request must have a launch template with overrides.")
	}
	if call.dryRun() {
		return nil, dryRunPassed
	}
	from, refused := call.launchTemplate(option.template)
	if refused != nil {
		return nil, refused
	}
	model := fleetInstance{
		instanceType: option.instanceType, image: cmp.Or(option.image, from.Data["ImageId"]), subnet: option.subnet,
		spot:           fields["TargetCapacitySpecification.DefaultTargetCapacityType"] == "spot",
		securityGroups: append(listOf(from.Data, "SecurityGroupId"), listOf(from.Data, "NetworkInterface.1.SecurityGroupId")...),
		launched:       time.Now(), boots: time.Now().Add(s.Timing().Join),
	}
	count, _ := strconv.Atoi(fields["TargetCapacitySpecification.TotalTargetCapacity"])
	ids := parent("instanceIds")
	for range min(count, 1000) {
		made := model
		made.id, made.tags = fmt.Sprintf("i-%017x", len(call.region.instances)+1), instanceTags(fields)
		call.region.instances = append(call.region.instances, &made)
		ids.Children = append(ids.Children, leaf("item", made.id))
	}
	return []element{parent("fleetInstanceSet", parent("item", ids, leaf("instanceType", model.instanceType),
		leaf("lifecycle", fields["TargetCapacitySpecification.DefaultTargetCapacityType"]),
		parent("launchTemplateAndOverrides", parent("overrides", leaf("instanceType", model.instanceType),
			leaf("imageId", model.image), leaf("subnetId", model.subnet), leaf("availabilityZone", model.zone()))),
	))}, nil
}

func instanceTags(fields map[string]string) map[string]string {
	for _, specification := range itemsOf(under(fields, "TagSpecification")) {
		if specification["ResourceType"] == "instance" {
			return tagsOf(under(specification, "Tag"))
		}
	}
	return map[string]string{}
}

// namedInstances are those whose ids the request lists under that key.
func (call *rpc) namedInstances(key string) (named []*fleetInstance, _ *refusal) {
	for _, id := range listOf(call.fields(), key) {
		at := slices.IndexFunc(call.region.instances, func(i *fleetInstance) bool { return i.id == id })
		if at < 0 {
			return nil, refuse(http.StatusBadRequest, "InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
		}
		named = append(named, call.region.instances[at])
	}
	return named, nil
}

func (*Sandbox) describeInstances(call *rpc) (reply, *refusal) {
	instances, refused := call.namedInstances("InstanceId")
	if refused != nil {
		return nil, refused
	} else if instances == nil {
		instances = call.region.instances
	}
	list := parent("reservationSet")
	for _, i := range instances {
		if call.selects(map[string]string{"instance-state-name": i.state()}, i.tags) {
			list.Children = append(list.Children, parent("item", parent("instancesSet", i.element())))
		}
	}
	return []element{list}, nil
}

func (i *fleetInstance) element() element {
	groups := parent("groupSet")
	for _, id := range i.securityGroups {
		groups.Children = append(groups.Children, parent("item", leaf("groupId", id)))
	}
	item := parent("item", leaf("instanceId", i.id), leaf("instanceType", i.instanceType), leaf("imageId", i.image), leaf("subnetId", i.subnet),
		parent("instanceState", leaf("name", i.state())), parent("placement", leaf("availabilityZone", i.zone())),
		leaf("launchTime", i.launched.UTC().Format(time.RFC3339)), groups, tagSet(i.tags))
	if i.spot {
		item.Children = append(item.Children, leaf("spotInstanceRequestId", "sir-"+digest(i.id)[:8]))
	}
	return item
}

func (*Sandbox) tagInstances(call *rpc) (reply, *refusal) {
	instances, refused := call.namedInstances("ResourceId")
	for _, i := range instances {
		maps.Copy(i.tags, tagsOf(under(call.fields(), "Tag")))
	}
	return []element{}, refused
}

func (*Sandbox) terminateInstances(call *rpc) (reply, *refusal) {
	instances, refused := call.namedInstances("InstanceId")
	list := parent("instancesSet")
	for _, i := range instances {
		i.terminated = true
		list.Children = append(list.Children, parent("item", leaf("instanceId", i.id), parent("currentState", leaf("name", i.state()))))
	}
	return []element{list}, refused
}
