package cloud

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/rackd/rackd/internal/k8s"
	"github.com/rackd/rackd/internal/rack"
)

// nodeConfig is what nodeadm needs to join a cluster. EKS supplies it only for its own images.
const nodeConfig = `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    name: %q
    apiServerEndpoint: %q
    certificateAuthority: %q
    cidr: %q
  kubelet:
    flags:
    - "--node-labels=%s=%s"
`

// userData is that of a copy of the contents, whose name is also its node group's. A custom image
// joins the group that its user data names, so the old name would leave the new group without nodes.
func (a *awsClient) userData(ctx context.Context, contents *launchData, source, want rack.Template) (*string, error) {
	refused := func(err error) error {
		return &Error{Fault: Refused, Op: "copy the user data of launch template " + source.Name, Message: err.Error()}
	}
	text, err := base64.StdEncoding.DecodeString(aws.ToString(contents.UserData))
	if err != nil {
		return nil, refused(err)
	}
	dropped := source.HasUserData && !want.HasUserData
	if dropped {
		text = nil
	}
	text = renameGroup(text, want.Name)
	if want.ImageID != "" && (dropped || aws.ToString(contents.ImageId) == "") {
		cluster, err := a.Cluster(ctx)
		if err != nil {
			return nil, err
		}
		config := fmt.Sprintf(nodeConfig, a.access.Cluster, cluster.Endpoint, base64.StdEncoding.EncodeToString(cluster.CA),
			cluster.ServiceCIDR, k8s.LabelNodeGroup, want.Name)
		if text, err = withNodeConfig(text, config); err != nil {
			return nil, refused(err)
		}
	}
	return optional(base64.StdEncoding.EncodeToString(text)), nil
}

// withNodeConfig is a MIME document of the config and then each part of the user data. A repeated
// call gives the same bytes, as EC2's client token requires.
func withNodeConfig(userData []byte, config string) ([]byte, error) {
	const boundary = "rackd-user-data-part"
	out := bytes.NewBufferString("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"" + boundary + "\"\n\n")
	parts := multipart.NewWriter(out)
	errs := []error{parts.SetBoundary(boundary)}
	add := func(header textproto.MIMEHeader, body io.Reader) {
		part, err := parts.CreatePart(header)
		if err == nil {
			_, err = io.Copy(part, body)
		}
		errs = append(errs, err)
	}
	add(textproto.MIMEHeader{"Content-Type": {"application/node.eks.aws"}}, bytes.NewBufferString(config))

	if old := mimeParts(userData); old != nil {
		part, err := old.NextRawPart()
		for ; err == nil; part, err = old.NextRawPart() {
			add(part.Header, part)
		}
		if !errors.Is(err, io.EOF) {
			return nil, err
		}
	} else if len(userData) > 0 { // cloud-init tells plain text's kind from its first line
		add(textproto.MIMEHeader{"Content-Type": {"text/plain"}}, bytes.NewReader(userData))
	}
	err := errors.Join(append(errs, parts.Close())...)
	return out.Bytes(), err
}

// mimeParts is nil unless the user data is a multipart document.
func mimeParts(userData []byte) *multipart.Reader {
	message, err := mail.ReadMessage(bytes.NewReader(userData))
	if err != nil {
		return nil
	}
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || parameters["boundary"] == "" {
		return nil
	}
	return multipart.NewReader(message.Body, parameters["boundary"])
}
