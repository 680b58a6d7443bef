package rack

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is a Convox rack version. It decides group limits and which parameters exist.
type Version struct{ Major, Minor, Patch int }

var versionPattern = regexp.MustCompile(`^[vV]?(3)\.(\d{1,4})\.(\d{1,4})$`)

// ParseVersion reads a version such as 3.25.7, forgiving spaces and a leading v.
func ParseVersion(text string) (Version, error) {
	parts := versionPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Version{}, Invalid(Problem{
			Param:   VersionParam,
			Message: fmt.Sprintf("version must be a version 3 rack release such as 3.25.7, not %.40q", text),
		})
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // the pattern admits only short digit runs
		return n
	}
	return Version{number(parts[1]), number(parts[2]), number(parts[3])}, nil
}

func (v Version) String() string {
	return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch)
}

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool {
	return cmp.Or(v.Major-other.Major, v.Minor-other.Minor, v.Patch-other.Patch) < 0
}

// MarshalText writes the version as ParseVersion reads it.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads the version with ParseVersion.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = ParseVersion(string(text))
	return err
}
