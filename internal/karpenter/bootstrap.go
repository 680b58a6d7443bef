package karpenter

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/amifamily"
	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// MaxUserData is EC2's limit, in bytes.
const MaxUserData = 16 << 10

// The controller's operator package adds this alias as it loads, along with much that rackd does not want.
func init() { karpv1.NormalizedLabels["topology.ebs.csi.aws.com/zone"] = corev1.LabelTopologyZone }

// AMIFamily stands in for EC2NodeClass.AMIFamily, which ends the process on a malformed alias.
func AMIFamily(class awsv1.EC2NodeClassSpec) string {
	if class.AMIFamily != nil {
		return *class.AMIFamily
	}
	name, _, _ := strings.Cut(Alias(class), "@")
	for _, family := range []string{
		awsv1.AMIFamilyAL2, awsv1.AMIFamilyBottlerocket,
		awsv1.AMIFamilyWindows2019, awsv1.AMIFamilyWindows2022, awsv1.AMIFamilyWindows2025,
	} {
		if strings.EqualFold(name, family) {
			return family
		}
	}
	return awsv1.AMIFamilyAL2023
}

// Alias is that of the class's image, or empty.
func Alias(class awsv1.EC2NodeClassSpec) string {
	if len(class.AMISelectorTerms) == 0 {
		return ""
	}
	return class.AMISelectorTerms[0].Alias
}

// Family is Karpenter's own code for a family of images, set up for a cluster that adds as little to user data as any does.
func Family(name string) amifamily.AMIFamily {
	return amifamily.GetAMIFamily(name, &amifamily.Options{ClusterName: "c", ClusterEndpoint: "https://c", ClusterCIDR: new("10.0.0.0/16")})
}

// leastCA stands in for a cluster's certificate, which in EKS is a little longer.
var leastCA = base64.StdEncoding.EncodeToString(make([]byte, 1000))

// UserData is what Karpenter would give a node of the class, without the node's labels and taints.
func UserData(class awsv1.EC2NodeClassSpec) (string, error) {
	// The controller fills in these two for each node.
	kubelet := ptr.Deref(class.Kubelet, awsv1.KubeletConfiguration{})
	if kubelet.MaxPods == nil {
		kubelet.MaxPods = new(int32(1))
	}
	if len(kubelet.ClusterDNS) == 0 {
		kubelet.ClusterDNS = []string{net.IPv4zero.String()}
	}
	encoded, err := Family(AMIFamily(class)).UserData(&kubelet, nil, nil, &leastCA, nil, class.UserData, class.InstanceStorePolicy).Script(quiet())
	if err != nil {
		return "", err
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return string(decoded), err
}

// userDataProblems never passes on the parser's message, which may quote what viewers must not see.
func userDataProblems(class awsv1.EC2NodeClassSpec) []problem {
	if ptr.Deref(class.UserData, "") == "" {
		return nil
	}
	var wrong string
	switch merged, err := UserData(class); {
	case err != nil && AMIFamily(class) == awsv1.AMIFamilyBottlerocket:
		wrong = "must be TOML with Bottlerocket's settings, each of its own type, since that image runs no script"
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			wrong += fmt.Sprintf("; Karpenter stops reading at its line %d", line)
		}
	case err != nil:
		wrong = "starts as a MIME archive, but Karpenter cannot read it as one: it needs a multipart Content-Type with a boundary, " +
			"an empty line after each set of headers, and a closing boundary"
	case len(merged) > MaxUserData:
		wrong = fmt.Sprintf("comes to at least %d bytes with what Karpenter adds, and EC2 takes 16 KiB: have a short script fetch the rest", len(merged))
	default:
		return nil
	}
	return []problem{{".userData", wrong}}
}
