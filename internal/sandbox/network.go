package sandbox

// discoveryTag marks, with a cluster's name, the subnets and the security group of its nodes.
const discoveryTag = "karpenter.sh/discovery"

// describeSubnets gives one subnet in each zone, which all clusters of a region share.
func (s *Sandbox) describeSubnets(call *rpc) (reply, *refusal) {
	list := parent("subnetSet")
	for _, letter := range zoneLetters {
		zone := zoneOf(call.Region, string(letter))
		id := subnetPrefix + zone.Name
		for key := range s.clusters {
			if key.place == call.place && call.selects(map[string]string{"subnet-id": id}, map[string]string{discoveryTag: key.name}) {
				list.Children = append(list.Children, parent("item", leaf("subnetId", id), leaf("availabilityZone", zone.Name),
					leaf("availabilityZoneId", zone.ID), leaf("vpcId", "vpc-0"+digest(call.place.String())), number("availableIpAddressCount", 16000)))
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
		if key.place == call.place && call.selects(map[string]string{"group-id": id, "group-name": name}, map[string]string{discoveryTag: key.name}) {
			list.Children = append(list.Children, parent("item", leaf("groupId", id), leaf("groupName", name)))
		}
	}
	return []element{list}, nil
}
