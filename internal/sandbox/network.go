package sandbox

import "github.com/rackd/rackd/internal/awsname"

// discoveredCluster is the cluster whose discovery tag the request's first filter asks for, if any.
func (call *rpc) discoveredCluster() string {
	if call.form.Get("Filter.1.Name") != "tag:"+awsname.DiscoveryTag {
		return ""
	}
	return call.form.Get("Filter.1.Value.1")
}

// discoveryTags are those of a cluster's subnets and security group.
func (s *Sandbox) discoveryTags(call *rpc, cluster string) map[string]string {
	if s.faults.holds(call.Call, Missing) {
		return nil
	}
	return map[string]string{awsname.DiscoveryTag: cluster}
}

// describeSubnets gives one subnet in each zone, which all clusters of a region share.
func (s *Sandbox) describeSubnets(call *rpc) (reply, *refusal) {
	list := parent("subnetSet")
	for _, letter := range zoneLetters {
		zone := zoneOf(call.Region, string(letter))
		id := subnetPrefix + zone.Name
		for key := range s.clusters {
			if key.place == call.place && call.selects(map[string]string{"subnet-id": id}, s.discoveryTags(call, key.name)) {
				list.Children = append(list.Children, parent("item", leaf("subnetId", id), leaf("availabilityZone", zone.Name),
					leaf("availabilityZoneId", zone.ID), leaf("vpcId", "vpc-0"+digest(call.String())), number("availableIpAddressCount", 16000)))
				break
			}
		}
	}
	return []element{list}, nil
}

// describeSecurityGroups gives one group for each cluster.
func (s *Sandbox) describeSecurityGroups(call *rpc) (reply, *refusal) {
	list := parent("securityGroupInfo")
	for key := range s.clusters {
		id, name := "sg-0"+digest(key.name), "eks-cluster-sg-"+key.name
		if key.place == call.place && call.selects(map[string]string{"group-id": id, "group-name": name}, s.discoveryTags(call, key.name)) {
			list.Children = append(list.Children, parent("item", leaf("groupId", id), leaf("groupName", name)))
		}
	}
	return []element{list}, nil
}
