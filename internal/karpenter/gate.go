package karpenter

import (
	"strconv"
	"strings"
)

const overlayGate = "NodeOverlay"

func cutGate(entry string) (name, value string) {
	name, value, _ = strings.Cut(entry, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value)
}

// GateOn reports whether a controller with this FEATURE_GATES value reads NodeOverlays.
func GateOn(featureGates string) (on bool) {
	for entry := range strings.SplitSeq(featureGates, ",") {
		if name, value := cutGate(entry); name == overlayGate {
			on, _ = strconv.ParseBool(value) // the last entry wins, and a malformed one is not on
		}
	}
	return on
}

// WithGate turns the NodeOverlay gate on or off, and leaves the text of the other gates as it is.
func WithGate(featureGates string, on bool) string {
	if GateOn(featureGates) == on {
		return featureGates
	}
	setting := overlayGate + "=" + strconv.FormatBool(on)
	entries, found := strings.Split(featureGates, ","), false
	for i, entry := range entries {
		if name, _ := cutGate(entry); name == overlayGate {
			entries[i], found = setting, true
		}
	}
	if found {
		return strings.Join(entries, ",")
	}
	if others := strings.TrimRight(featureGates, ", "); others != "" {
		return others + "," + setting
	}
	return setting
}
