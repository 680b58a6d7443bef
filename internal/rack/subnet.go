package rack

// Subnet is a subnet of a VPC.
type Subnet struct {
	ID, Zone, VPC string
	Tags          map[string]string
}
