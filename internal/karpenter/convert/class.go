package convert

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/rackd/rackd/internal/karpenter"
	"github.com/rackd/rackd/internal/karpenter/document"
)

const (
	classSpec  = "ec2NodeClass."
	termsPath  = classSpec + "amiSelectorTerms"
	familyPath = classSpec + "amiFamily"
)

func (c *converter) class(p part) {
	if _, ok := p.spec.value.(document.Map); !ok {
		c.Fail(p.spec.path, "expected an object of `key: value` entries")
		return
	}
	p.spec.take("apiVersion") // an inline provider may name its own type
	p.spec.take("kind")
	c.dropFields(p.spec, "The rack decides its nodes' role, subnets and security groups.",
		"role", "instanceProfile", "subnetSelector", "subnetSelectorTerms", "securityGroupSelector", "securityGroupSelectorTerms")
	c.dropFields(p.spec, "Karpenter v1 makes its own launch templates.", "launchTemplate")

	tags := p.spec.take("tags")
	c.dropKeys(tags, "The rack or Karpenter sets this tag.", func(key string) bool {
		return key == "Name" || key == "Rack" || key == provisionerName ||
			slices.ContainsFunc(awsv1.RestrictedTagPatterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(key) })
	})
	c.move(tags, classSpec+"tags")
	c.kubelet(p.spec.take("kubelet"))
	for _, name := range classFields {
		c.move(p.spec.take(name), classSpec+name)
	}
	ubuntu := p.spec.peek("amiFamily").value == awsv1.AMIFamilyUbuntu
	c.image(p)
	if p.form != v1Class || p.whole {
		c.defaultDisks(ubuntu)
	}

	const why = "It was the source's default, and the rack's may differ."
	switch {
	case p.form != v1Class:
		c.fill(classSpec+"metadataOptions.httpPutResponseHopLimit", 2, "It was the default before v1, which lowered it to 1.")
		c.fill(classSpec+"metadataOptions.httpTokens", "required", why)
	case p.whole:
		c.fill(classSpec+"metadataOptions.httpPutResponseHopLimit", 1, why)
		c.fill(classSpec+"metadataOptions.httpTokens", "required", why)
	}
}

// defaultDisks writes out the disks that Karpenter gives a class that has none, since the rack's would otherwise apply.
func (c *converter) defaultDisks(ubuntu bool) {
	const to = classSpec + "blockDeviceMappings"
	var class awsv1.EC2NodeClassSpec
	if document.Recode(c.config["ec2NodeClass"], &class) != nil || len(class.BlockDeviceMappings) > 0 {
		return // validation reports a class that does not decode
	}
	var disks []any
	_ = document.Recode(karpenter.Family(karpenter.AMIFamily(class)).DefaultBlockDeviceMappings(), &disks) // plain data
	switch {
	case c.at(to) != nil: // an empty list, which means the same in the result
	case disks == nil:
		c.fill(to, []any{}, "The source kept its image's own disks, with their size and encryption; the rack's would otherwise apply.")
	default:
		if ubuntu && len(class.AMISelectorTerms) > 0 && karpenter.Alias(class) == "" {
			disks[0].(document.Map)["deviceName"] = "/dev/sda1"
		}
		c.fill(to, disks, "Karpenter's default disk is encrypted, and the rack's may not be. Remove this to have the rack's disk parameters apply.")
	}
}

func (c *converter) image(p part) {
	family := p.spec.take("amiFamily")
	name, _ := scalar[string](c, family)
	if selector := p.spec.peek("amiSelector"); selector.present() {
		c.rewrite(selector, termsPath, c.selectorTerms(c.either(p.spec, "amiSelector", "amiSelectorTerms")), "")
	} else if terms := p.spec.take("amiSelectorTerms"); !reflect.DeepEqual(terms.value, []any{}) || p.form == v1Class {
		c.move(terms, termsPath)
	}
	terms, _ := c.at(termsPath).([]any)
	alias := ""
	if len(terms) > 0 {
		alias, _, _ = strings.Cut(document.Text(terms[0], "alias"), "@")
	}
	switch {
	case name == "" && len(terms) > 0 && p.form == nodeTemplate:
		c.fill(familyPath, awsv1.AMIFamilyAL2, "It was the default, and v1 needs the family of a selected AMI.")
	case name == "" && len(terms) == 0 && p.form == nodeTemplate:
		c.note(defaulted, "", termsPath, "The source used Amazon Linux 2 by default, which is retired; the rack's own image applies.")
	case name == "":
	case name == awsv1.AMIFamilyUbuntu && len(terms) > 0 && alias == "":
		c.rewrite(family, familyPath, awsv1.AMIFamilyAL2, "v1 has no Ubuntu family; Ubuntu's images take the same user data as AL2.")
	case name == awsv1.AMIFamilyUbuntu:
		c.drop(family.path, "v1 has no Ubuntu family, so the nodes will not run Ubuntu unless you select its AMI by id or name.")
	case alias != "" && name != awsv1.AMIFamilyCustom && !strings.EqualFold(alias, name):
		c.drop(family.path, "It contradicts the alias, which decides the family: the nodes run "+alias+".")
	case len(terms) == 0 && name != awsv1.AMIFamilyCustom:
		c.rewrite(family, termsPath, []any{document.Map{"alias": strings.ToLower(name) + "@latest"}},
			"v1 needs a selector; a family alone meant its latest AMI.")
	case len(terms) == 0:
		c.Fail(family.path, "the Custom family needs an AMI selector")
	default:
		c.move(family, familyPath)
	}
}

// selectorTerms rewrites v1alpha1's map of tags, in which a few keys select by id, name or owner.
func (c *converter) selectorTerms(f field) []any {
	tags, _ := c.Shape(f.value, reflect.TypeFor[map[string]string](), f.path).(document.Map)
	take := func(keys ...string) (values []string) {
		for _, key := range keys {
			values = append(values, strings.Fields(strings.ReplaceAll(document.Text(tags, key), ",", " "))...)
			delete(tags, key)
		}
		return values
	}
	var terms []any
	for _, id := range take("aws-ids", "aws::ids") {
		terms = append(terms, document.Map{"id": id})
	}
	if len(terms) > 0 {
		c.dropKeys(field{tags, f.path}, "In v1, an id selects alone.", func(string) bool { return true })
		return terms
	}
	name, owners := document.Text(tags, "aws::name"), take("aws::owners")
	delete(tags, "aws::name")
	if len(owners) == 0 {
		owners = []string{""}
	}
	for _, owner := range owners {
		term := document.Map{}
		if name != "" {
			term["name"] = name
		}
		if owner != "" {
			term["owner"] = owner
		}
		if len(tags) > 0 {
			term["tags"] = tags
		}
		terms = append(terms, term)
	}
	return terms
}
