package sandbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rackd/rackd/internal/rack"
)

const rootDevice = "/dev/xvda"

var templateNamePattern = regexp.MustCompile(`^[\w()./-]{3,128}$`)

// template is a launch template with its one version. It never changes once made.
type template struct {
	ID, Name, Token string
	// Data and Tags are flat, with the keys of EC2's query protocol, so that any field is kept.
	Data map[string]string // such as "BlockDeviceMapping.1.Ebs.VolumeSize"
	Tags map[string]string // such as "1.Key"
}

// Templates gives the launch templates in the cluster's account and region, by name. Their
// contents have the keys of EC2's query protocol, such as "MetadataOptions.HttpTokens".
func (c *Cluster) Templates() map[string]map[string]string {
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	all := map[string]map[string]string{}
	for name, t := range c.sandbox.region(c.key.place).Templates {
		all[name] = maps.Clone(t.Data)
	}
	return all
}

// rootDisk has the keys below Ebs, such as VolumeSize.
func (t *template) rootDisk() map[string]string {
	for _, mapping := range itemsOf(under(t.Data, "BlockDeviceMapping")) {
		if mapping["DeviceName"] == rootDevice {
			return under(mapping, "Ebs")
		}
	}
	return nil
}

func (t *template) summary() rack.Template {
	disk, imds := t.rootDisk(), under(t.Data, "MetadataOptions")
	summary := rack.Template{
		ID: t.ID, Name: t.Name, Version: "1", InstanceType: t.Data["InstanceType"], ImageID: t.Data["ImageId"],
		Disk: atoi(disk["VolumeSize"]), VolumeType: disk["VolumeType"], Encrypted: disk["Encrypted"] == "true",
		IOPS: atoi(disk["Iops"]), Throughput: atoi(disk["Throughput"]),
		IMDSTokens: imds["HttpTokens"], IMDSHopLimit: atoi(imds["HttpPutResponseHopLimit"]), IMDSTags: imds["InstanceMetadataTags"] == "enabled",
		KeyPair: t.Data["KeyName"], HasUserData: t.Data["UserData"] != "",
	}
	if tags := instanceTags(t.Data); len(tags) > 0 {
		summary.Tags = tags
	}
	return summary
}

// atoi reads what is not a number as zero.
func atoi(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (r *regionState) addTemplate(name string, data map[string]string) *template {
	r.Templates[name] = &template{ID: templateID(name), Name: name, Data: data}
	return r.Templates[name]
}

func templateID(name string) string { return "lt-0" + digest(name) }

// digest is 16 hex digits that stand for the text.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func (r *regionState) template(nameOrID string) *template {
	if !strings.HasPrefix(nameOrID, "lt-0") {
		return r.Templates[nameOrID]
	}
	for _, t := range r.Templates {
		if t.ID == nameOrID {
			return t
		}
	}
	return nil
}

func (call *rpc) template() (*template, *refusal) {
	found := call.region.Templates[call.Target]
	switch byID := call.form.Has("LaunchTemplateId"); {
	case byID && call.form.Has("LaunchTemplateName"):
		return nil, refuse(http.StatusBadRequest, "InvalidParameterCombination", "Specify either the launch template ID or its name, not both.")
	case found != nil:
		return found, nil
	case byID:
		return nil, refuse(http.StatusBadRequest, "InvalidLaunchTemplateId.NotFound",
			"The specified launch template, with template ID %s, does not exist.", call.Target)
	}
	return nil, noTemplateNamed(call.Target)
}

func noTemplateNamed(name string) *refusal {
	return refuse(http.StatusBadRequest, "InvalidLaunchTemplateName.NotFoundException",
		"The specified launch template, with template name %s, does not exist.", name)
}

func (s *Sandbox) createTemplate(call *rpc) (reply, *refusal) {
	made := call.region.Templates[call.Target]
	switch {
	case !templateNamePattern.MatchString(call.Target):
		return nil, refuse(http.StatusBadRequest, "InvalidLaunchTemplateName.MalformedException",
			"A launch template name must be between 3 and 128 characters, and may contain letters, numbers, and the following characters: - ( ) . / _")
	case made == nil:
		form := call.fields()
		data := under(form, "LaunchTemplateData")
		if refused := checkTemplate(data); refused != nil {
			return nil, refused
		}
		made = call.region.addTemplate(call.Target, data)
		made.Token, made.Tags = call.Token, under(form, "TagSpecification.1.Tag")
	case made.Token == "" || made.Token != call.Token:
		return nil, refuse(http.StatusBadRequest, "InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
	default:
		call.replayed = true
	}
	return []element{made.element("launchTemplate")}, nil
}

func (s *Sandbox) describeTemplate(call *rpc) (reply, *refusal) {
	if call.Target == "" {
		list := parent("launchTemplates")
		for _, name := range slices.Sorted(maps.Keys(call.region.Templates)) {
			if t := call.region.Templates[name]; call.selects(nil, tagsOf(t.Tags)) {
				list.Children = append(list.Children, t.element("item"))
			}
		}
		return []element{list}, nil
	}
	found, refused := call.template()
	if refused != nil {
		return nil, refused
	}
	return []element{parent("launchTemplates", found.element("item"))}, nil
}

func (s *Sandbox) describeTemplateVersion(call *rpc) (reply, *refusal) {
	found, refused := call.template()
	if refused != nil {
		return nil, refused
	}
	if version := call.form.Get("LaunchTemplateVersion.1"); !isFirstVersion(version) {
		return nil, refuse(http.StatusBadRequest, "InvalidLaunchTemplateId.VersionNotFound",
			"Could not find launch template version %s for template %s", version, found.ID)
	}
	return []element{parent("launchTemplateVersionSet", parent("item",
		leaf("launchTemplateId", found.ID), leaf("launchTemplateName", found.Name), leaf("versionNumber", "1"),
		parent("launchTemplateData", queryToXML(found.Data)...),
	))}, nil
}

func isFirstVersion(version string) bool {
	return slices.Contains([]string{"", "1", "$Default", "$Latest"}, version)
}

func (s *Sandbox) deleteTemplate(call *rpc) (reply, *refusal) {
	found, refused := call.template()
	if refused != nil {
		return nil, refused
	}
	delete(call.region.Templates, found.Name)
	return []element{found.element("launchTemplate")}, nil
}

func (t *template) element(name string) element {
	return parent(name, leaf("launchTemplateId", t.ID), leaf("launchTemplateName", t.Name),
		leaf("defaultVersionNumber", "1"), leaf("latestVersionNumber", "1"), parent("tagSet", queryToXML(t.Tags)...))
}

// under is the part of a flat tree below a key.
func under(flat map[string]string, key string) map[string]string {
	below := map[string]string{}
	for path, value := range flat {
		if rest, ok := strings.CutPrefix(path, key+"."); ok {
			below[rest] = value
		}
	}
	return below
}

// queryToXML turns a request's parameters into the elements that a reply has for them.
func queryToXML(flat map[string]string) []element {
	var keys []string
	for path := range flat {
		key, _, _ := strings.Cut(path, ".")
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }) // 2 before 10
	var elements []element
	for _, key := range slices.Compact(keys) {
		children := queryToXML(under(flat, key))
		name := strings.ToLower(key[:min(1, len(key))]) + key[min(1, len(key)):]
		if _, err := strconv.Atoi(key); err == nil {
			name = "item"
		} else if key == "SecurityGroupId" && flat["DeviceIndex"] != "" {
			name = "groupSet" // of a network interface
			for i := range children {
				children[i].XMLName.Local = "groupId"
			}
		} else if len(children) > 0 && children[0].XMLName.Local == "item" {
			name = strings.Replace(name, "licenseSpecification", "license", 1) + "Set"
		}
		made := parent(name, children...)
		made.Text = flat[key]
		elements = append(elements, made)
	}
	return elements
}
