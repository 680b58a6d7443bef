package userdata

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestMaskJSONKeepsTheRestOfTheDocument(t *testing.T) {
	t.Parallel()
	for document, want := range map[string]string{
		`m5.large`: `m5.large`,
		`{"ec2NodeClass":{"userData":"a \"b\", c\\","tags":{"k":"v"}}}`:            `{"ec2NodeClass":{"userData":"MASK","tags":{"k":"v"}}}`,
		`[{"ec2NodeClass":{"userData":"a"}},{"ec2NodeClass":{"userData":"b\"}"}}]`: `[{"ec2NodeClass":{"userData":"MASK"}},{"ec2NodeClass":{"userData":"MASK"}}]`,
		`{"ec2NodeClass":{"userData":null}}`:                                       `{"ec2NodeClass":{"userData":null}}`,
	} {
		require.Equal(t, strings.ReplaceAll(want, "MASK", Mask), MaskJSON(document))
	}
}

func TestMaskText(t *testing.T) {
	t.Parallel()
	const config = `{"ec2NodeClass":{"userData":"secret"}}`
	for message, want := range map[string]string{
		`pool "a" is Ready`: `pool "a" is Ready`,
		`Move to an al2023 alias, once any userData suits it.`:         `Move to an al2023 alias, once any userData suits it.`,
		`spec.userData is absent where they give "secret"; reconcile`:  `spec.userData is absent where they give "MASK"`,
		`spec.userData: Invalid value: "secret": it is not allowed`:    `spec.userData: Invalid value: "MASK"`,
		`unsetting c (it was ` + config + `): version "1" has no such`: `unsetting c (it was {"ec2NodeClass":{"userData":"MASK"}}): version "1" has no such`,
	} {
		require.Equal(t, strings.ReplaceAll(want, "MASK", Mask), MaskText(message))
	}
}

func TestNoShortenedQuoteShowsUserData(t *testing.T) {
	t.Parallel()
	const value = `"§ \"§\", §\\"`
	for _, quoted := range []string{value, `{"userData":` + value + `,"a":"b"}`} {
		for length := range len(quoted) + 1 {
			require.NotContains(t, MaskText(fmt.Sprintf("spec.userData is %.*s where they give %s", length, quoted, quoted)), "§")
		}
	}
	for length := range 40 {
		require.NotContains(t, MaskText(fmt.Sprintf("rolled back: c is %.*s again", length, `{"c":{"userData":`+value+`}}`)), "§")
	}
}

func TestAMaskIsRecognisedWhenItComesBack(t *testing.T) {
	t.Parallel()
	masked := MaskJSON(`{"ec2NodeClass":{"userData":"secret"}}`)
	for typed, want := range map[string]bool{
		masked: true, encoded(masked): true, encoded(masked)[:9] + "\n" + encoded(masked)[9:]: true,
		`{"ec2NodeClass":{"userData":"secret"}}`: false, encoded(`{"a":1}`): false,
	} {
		require.Equal(t, want, HoldsMask(typed), typed)
	}
}
