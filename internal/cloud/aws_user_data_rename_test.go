package cloud

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/rack"
)

func TestAGroupsNameIsRewrittenInEncodedUserDataOrReported(t *testing.T) {
	t.Parallel()
	script := func(group string) string {
		return "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args --node-labels=eks.amazonaws.com/nodegroup=" + group + "\n"
	}
	zipped := func(text string) string {
		var out bytes.Buffer
		writer, err := gzip.NewWriterLevel(&out, gzip.BestCompression)
		require.NoError(t, err)
		_, err = io.WriteString(writer, text)
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		return out.String()
	}
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	wrapped := func(text string) string {
		return strings.Join(regexp.MustCompile(`.{1,76}`).FindAllString(encoded(text), -1), "\n")
	}
	inPart := func(text string) string {
		return "Content-Type: multipart/mixed; boundary=b\n\n--b\n\necho first\n--b\nContent-Transfer-Encoding: base64\n\n" + wrapped(text) + "\n--b--\n"
	}
	for name, c := range map[string]struct {
		form   func(string) string
		hidden bool
	}{
		"plain":             {func(s string) string { return s }, false},
		"gzip":              {zipped, false},
		"a base64 part":     {inPart, false},
		"a gzipped part":    {func(s string) string { return inPart(zipped(s)) }, false},
		"a part in gzip":    {func(s string) string { return zipped(inPart(s)) }, false},
		"no name":           {func(string) string { return zipped(inPart("echo nothing about any node group")) }, false},
		"a script's base64": {func(s string) string { return "echo " + encoded(s) + " | base64 -d | sh" }, true},
		"a here document":   {func(s string) string { return "base64 -d <<EOF | sh\n" + wrapped(s) + "\nEOF\n" }, true},
		"a cloud-init file": {func(s string) string {
			return zipped("write_files:\n- content: " + encoded(zipped(s)) + "\n  encoding: gz+b64")
		}, true},
		"gzip that is large": {func(s string) string { return zipped(s + strings.Repeat("#", maxUnzipped)) }, true},
	} {
		old := c.form(script("old-group"))
		data := launchData(types.ResponseLaunchTemplateData{ImageId: new("ami-1"), UserData: new(encoded(old))})
		require.Equal(t, c.hidden, data.describe(rack.Template{}).HidesGroupName, name)
		if !c.hidden {
			require.Equal(t, c.form(script("new")), string(renameGroup([]byte(old), "new")), name)
		}
	}
}
