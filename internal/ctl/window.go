package ctl

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/dates"
)

// windowFlags are the two ends of a stretch of time that lies ahead.
type windowFlags struct{ first, last, zone optional }

func (f *windowFlags) addZone(cmd *cobra.Command) {
	cmd.Flags().Var(&f.zone, "time-zone", "the zone of those times, such as Europe/Berlin (default: this machine's)")
}

// read gives each end in RFC 3339, or empty if its flag is absent, and the name of the zone if one is given.
func (f *windowFlags) read(firstFlag, lastFlag string) (first, last, zoneName string, err error) {
	zone := time.Local
	if f.zone.value != nil {
		if zone, err = dates.Zone(*f.zone.value); err != nil || f.zone.blank() {
			return "", "", "", fmt.Errorf("--time-zone must be a zone such as Europe/Berlin or UTC, not %.40q", *f.zone.value)
		}
		zoneName = zone.String()
	}
	if first, err = readAppointment(f.first, firstFlag, zone, false); err == nil {
		last, err = readAppointment(f.last, lastFlag, zone, true)
	}
	return first, last, zoneName, err
}

// readAppointment refuses an empty flag, as from a variable that is not set, which would otherwise mean now.
func readAppointment(flag optional, name string, zone *time.Location, wholeDay bool) (string, error) {
	if flag.value == nil {
		return "", nil
	}
	if span, ok := dates.Span(*flag.value); ok {
		return time.Now().Add(span).Format(time.RFC3339Nano), nil
	}
	moment, err := dates.Appointment(*flag.value, zone, wholeDay)
	if err != nil {
		return "", fmt.Errorf("%s %w", name, err)
	}
	return moment.Format(time.RFC3339Nano), nil
}
