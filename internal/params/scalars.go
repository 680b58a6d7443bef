package params

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rackd/rackd/internal/wording"
)

// Never is the duration that turns off expiry or consolidation.
const Never = "Never"

func refuse(format string, args ...any) (string, []problem) {
	return "", []problem{{text: fmt.Sprintf(format, args...)}}
}

func verbatim(canonical string) string { return canonical }

func boolean() syntax[bool] {
	return syntax[bool]{
		kind: TypeBoolean,
		parse: func(text string) (string, []problem) {
			value, err := strconv.ParseBool(strings.ToLower(text))
			if err != nil {
				return refuse("must be true or false, not %s", wording.Quote(text))
			}
			return strconv.FormatBool(value), nil
		},
		decode: func(canonical string) bool { return canonical == "true" },
	}
}

func integer(low, high int) syntax[int] {
	return syntax[int]{
		kind: TypeInteger, min: &low, max: &high,
		parse: func(text string) (string, []problem) {
			n, err := strconv.Atoi(text)
			if err != nil || n < low || n > high {
				return refuse("must be an integer from %d to %d, not %s", low, high, wording.Quote(text))
			}
			return strconv.Itoa(n), nil
		},
		decode: func(canonical string) int {
			n, _ := strconv.Atoi(canonical) // parse wrote it
			return n
		},
	}
}

// convoxInteger is refused in Convox's exact words, which scripts may match, and so without the value.
func convoxInteger(low, high int) syntax[int] {
	s := integer(low, high)
	parse := s.parse
	s.parse = func(text string) (string, []problem) {
		if canonical, problems := parse(text); problems == nil {
			return canonical, nil
		}
		return refuse("must be an integer from %d to %d", low, high)
	}
	return s
}

// zeroOr is an integer in a range, or 0.
func zeroOr(low, high int) syntax[int] {
	s := integer(0, high)
	parse := s.parse
	s.parse = func(text string) (string, []problem) {
		canonical, problems := parse(text)
		if n := s.decode(canonical); problems != nil || n != 0 && n < low {
			return refuse("must be 0 or an integer from %d to %d, not %s", low, high, wording.Quote(text))
		}
		return canonical, nil
	}
	return s
}

func choice(options ...string) syntax[string] {
	return syntax[string]{kind: TypeString, choices: options, parse: oneOf(options), decode: verbatim}
}

// synonyms are other tools' names for our choices. They are suggested, but never accepted.
var synonyms = map[string]string{
	"x86": "amd64", "x86-64": "amd64", "x64": "amd64", "arm": "arm64", "aarch64": "arm64", "graviton": "arm64",
	"whenunderutilized": WhenEmptyOrUnderutilized,
}

func oneOf(options []string) parser {
	fold := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "_", "-") }
	return func(text string) (string, []problem) {
		for _, option := range options {
			if fold(option) == fold(text) {
				return option, nil
			}
		}
		meant := synonyms[fold(text)]
		if !slices.Contains(options, meant) {
			return refuse("must be %s, not %s%s", wording.Either(options), wording.Quote(text), wording.DidYouMean(text, options))
		}
		return refuse("must be %s, not %s (did you mean %q?)", wording.Either(options), wording.Quote(text), meant)
	}
}

// budget is a count of nodes, or a percentage of them.
func budget() syntax[string] {
	return syntax[string]{kind: TypeString, decode: verbatim, parse: func(text string) (string, []problem) {
		digits, percent := strings.CutSuffix(text, "%")
		n, err := strconv.Atoi(digits)
		// Karpenter keeps the count in 32 bits, where a larger one would wrap around.
		if err != nil || n < 0 || n > math.MaxInt32 || percent && n > 100 {
			return refuse("must be a count of nodes or a whole percentage from 0%% to 100%%, not %s", wording.Quote(text))
		}
		return strconv.Itoa(n) + text[len(digits):], nil
	}}
}

func timeout() syntax[time.Duration] {
	return syntax[time.Duration]{
		kind: TypeDuration,
		parse: func(text string) (string, []problem) {
			canonical := foldUnits(text)
			if d, err := time.ParseDuration(canonical); err != nil || d <= 0 {
				return refuse("must be a positive duration such as 90m or 2h, not %s%s", wording.Quote(text), DurationHint(text))
			}
			return canonical, nil
		},
		decode: func(canonical string) time.Duration {
			d, _ := time.ParseDuration(canonical) // parse wrote it
			return d
		},
	}
}

var karpenterDuration = regexp.MustCompile(`^(\d+[smh])+$`)

// delay is a duration as Karpenter writes them, or Never.
func delay() syntax[string] {
	return syntax[string]{kind: TypeDuration, decode: verbatim, parse: func(text string) (string, []problem) {
		if strings.EqualFold(text, Never) {
			return Never, nil
		}
		canonical := foldUnits(text)
		if !karpenterDuration.MatchString(canonical) {
			return refuse("must be Never or a duration in whole hours, minutes and seconds such as 1h30m, not %s%s",
				wording.Quote(text), DurationHint(text))
		}
		if _, err := time.ParseDuration(canonical); err != nil {
			return refuse("is %s, longer than the 292 years that a duration can hold (use Never)", wording.Quote(text))
		}
		return canonical, nil
	}}
}

// lifetime is a delay that is not zero.
func lifetime() syntax[string] {
	s := delay()
	parse := s.parse
	s.parse = func(text string) (string, []problem) {
		canonical, problems := parse(text)
		if d, err := time.ParseDuration(canonical); err == nil && d == 0 {
			return refuse("must be longer than zero, not %s, or every node expires as it starts (use Never for no expiry)", wording.Quote(text))
		}
		return canonical, problems
	}
	return s
}

var monthsOrMinutes = regexp.MustCompile(`^[\d.]+M$`)

// foldUnits lowers a duration's units, except a lone M, which might mean months.
func foldUnits(text string) string {
	if monthsOrMinutes.MatchString(text) {
		return text
	}
	return strings.ToLower(text)
}

var (
	amountAndUnit = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) ?([a-z]*?)s?$`)
	spelledUnits  = map[string]time.Duration{
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour, "d": 24 * time.Hour, "day": 24 * time.Hour,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "min": time.Minute, "minute": time.Minute,
		"sec": time.Second, "second": time.Second,
	}
)

// DurationHint is a remark, with a leading space, on how to write a refused duration. It may be empty.
func DurationHint(text string) string {
	if monthsOrMinutes.MatchString(text) {
		return " (M could mean months: write m for minutes)"
	}
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return " (add a unit: s, m or h)"
	}
	lower := strings.ToLower(text)
	d, _ := time.ParseDuration(strings.ReplaceAll(lower, " ", "")) // zero if it is no duration
	if parts := amountAndUnit.FindStringSubmatch(lower); d == 0 && parts != nil {
		amount, _ := strconv.ParseFloat(parts[1], 64) // the pattern admits only numbers
		if length := amount * float64(spelledUnits[parts[2]]); length < math.MaxInt64 {
			d = time.Duration(length)
		}
	}
	if d <= 0 || d%time.Second != 0 || ShortDuration(d) == text {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", ShortDuration(d))
}

// ShortDuration writes a duration without its trailing zero units: 720h, not 720h0m0s.
func ShortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
