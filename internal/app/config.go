package app

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rackd/rackd/internal/cloud"
	"github.com/rackd/rackd/internal/jobs"
	"github.com/rackd/rackd/internal/jobs/steps"
	"github.com/rackd/rackd/internal/service"
	"github.com/rackd/rackd/internal/signin"
	"github.com/rackd/rackd/internal/store"
)

// Role is the part of the work that a process does.
type Role string

// The roles of a process.
const (
	RoleAll    Role = "all"
	RoleAPI    Role = "api"
	RoleWorker Role = "worker"
)

// ParseRole reads the value of --role.
func ParseRole(text string) (Role, error) {
	return oneOf(RoleAll, RoleAPI, RoleWorker)(text)
}

// Config is everything that an operator can set, apart from the AWS SDK's own settings.
type Config struct {
	Version        string // of the program
	Role           Role
	DatabaseURL    string
	Listen         string
	MetricsListen  string           // empty: no separate listener
	Certificate    *tls.Certificate // nil: plain HTTP
	BootstrapToken string           // empty: none
	RateLimit      float64          // requests a second per token; 0: no limit
	AWSCallRate    float64          // calls a second per account and region
	SignInLinks    bool             // the console takes a token from a link; only dev mode sets it
	SignIn         signin.Settings
	WebhookAllow   []netip.Prefix // the private addresses that webhooks may reach
	ConvoxOrg      string
	Workers        int
	Poll           time.Duration // between checks of an apply that is waiting
	LeaseTerm      time.Duration // how long a silent worker keeps its apply
	Waits          steps.Waits   // no setting changes them
	DriftInterval  time.Duration // 0: no periodic checks
	LogLevel       slog.Level
	LogFormat      string
}

// DefaultConfig is the configuration when nothing is set.
func DefaultConfig() Config {
	return Config{
		Role:          RoleAll,
		Listen:        "127.0.0.1:8080",
		RateLimit:     200,
		AWSCallRate:   cloud.DefaultCallsPerSecond,
		ConvoxOrg:     "default",
		Workers:       jobs.DefaultWorkers,
		Poll:          time.Second,
		LeaseTerm:     store.DefaultLeaseTerm,
		Waits:         steps.DefaultWaits,
		DriftInterval: 15 * time.Minute,
		LogFormat:     "json",
	}
}

// Load overrides c with the settings in the environment. Its error names every bad or missing
// setting, one a line, and quotes no secret.
func (c *Config) Load(getenv func(string) string) error {
	env := environment{getenv: getenv}
	if c.DatabaseURL == "" { // dev mode brings its own
		var err error
		c.DatabaseURL, err = DatabaseURL(getenv)
		env.problems = append(env.problems, err)
	}
	read(&env, "RACKD_LISTEN", &c.Listen, ParseAddress)
	read(&env, "RACKD_METRICS_LISTEN", &c.MetricsListen, ParseAddress)
	read(&env, "RACKD_BOOTSTRAP_TOKEN", &c.BootstrapToken, ParseToken)
	read(&env, "RACKD_RATE_LIMIT", &c.RateLimit, rateFrom(0))
	read(&env, "RACKD_AWS_CALLS_PER_SECOND", &c.AWSCallRate, rateFrom(1))
	read(&env, "RACKD_CONVOX_ORG", &c.ConvoxOrg, parseOrg)
	read(&env, "RACKD_WORKERS", &c.Workers, parseWorkers)
	read(&env, "RACKD_POLL_INTERVAL", &c.Poll, durationBetween(10*time.Millisecond, jobs.MaxSnooze))
	read(&env, "RACKD_LEASE_TERM", &c.LeaseTerm, durationBetween(500*time.Millisecond, time.Minute))
	read(&env, "RACKD_DRIFT_INTERVAL", &c.DriftInterval, parseDriftInterval)
	read(&env, "RACKD_LOG_LEVEL", &c.LogLevel, parseLevel)
	read(&env, "RACKD_LOG_FORMAT", &c.LogFormat, oneOf("json", "text"))
	read(&env, "RACKD_WEBHOOK_ALLOW", &c.WebhookAllow, parseRanges)
	read(&env, "RACKD_SIGN_IN_FILE", &c.SignIn, readSignInFile)
	if c.SignIn.OIDC != nil {
		c.SignIn.OIDC.ClientSecret = env.get("RACKD_OIDC_CLIENT_SECRET")
	}
	c.Certificate = env.certificate()
	return errors.Join(env.problems...)
}

// Logger writes to w in the configured level and format.
func (c *Config) Logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(w, opts))
	}
	return slog.New(slog.NewJSONHandler(w, opts))
}

type environment struct {
	getenv   func(string) string
	problems []error
}

// get drops surrounding space, since a secret that was saved to a file usually ends in a newline.
func (e *environment) get(name string) string { return strings.TrimSpace(e.getenv(name)) }

// read parses a variable into field, unless it is empty. A parser's error continues a sentence that begins with the name.
func read[T any](e *environment, name string, field *T, parse func(string) (T, error)) {
	text := e.get(name)
	if text == "" {
		return
	}
	value, err := parse(text)
	if err != nil {
		e.problems = append(e.problems, fmt.Errorf("%s %w", name, err))
		return
	}
	*field = value
}

func (e *environment) certificate() *tls.Certificate {
	const certName, keyName = "RACKD_TLS_CERT_FILE", "RACKD_TLS_KEY_FILE"
	cert, key := e.get(certName), e.get(keyName)
	var err error
	switch {
	case cert == "" && key == "":
		return nil
	case cert == "" || key == "":
		err = errors.New("set both or neither")
	case strings.Contains(cert+key, "-----BEGIN"):
		// The error from opening such a "file" would print the key.
		err = errors.New("give the paths of the files, not their contents")
	default:
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(cert, key); err == nil {
			return &pair
		}
	}
	e.problems = append(e.problems, fmt.Errorf("%s and %s: %w", certName, keyName, err))
	return nil
}

func parseRanges(text string) (ranges []netip.Prefix, _ error) {
	for _, word := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		prefix, err := netip.ParsePrefix(word)
		if address, notOne := netip.ParseAddr(word); notOne == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("must list ranges or addresses, such as 10.20.0.0/16,fd00::1, not %.60q", word)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

func readSignInFile(path string) (settings signin.Settings, err error) {
	file, err := os.ReadFile(path)
	if err == nil {
		settings, err = signin.Parse(file)
	}
	if err != nil {
		return settings, fmt.Errorf("names a file that cannot be used:\n  %s", strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	return settings, nil
}

// DatabaseURL reads the one setting that has no default.
func DatabaseURL(getenv func(string) string) (string, error) {
	const example = "a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE"
	text := strings.TrimSpace(getenv("DATABASE_URL"))
	if text == "" {
		return "", errors.New("DATABASE_URL is not set: give " + example)
	}
	if _, err := pgxpool.ParseConfig(text); err != nil {
		// pgx's error quotes the text, and cannot always find the password in a malformed one to mask it.
		return "", errors.New("DATABASE_URL cannot be read: give " + example +
			", percent-encode special characters in the password, and check its options and the files that they name")
	}
	return text, nil
}

// ParseAddress checks an address to listen on.
func ParseAddress(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("must be HOST:PORT, such as 127.0.0.1:8080 or :8080, not %q", text)
	}
	return text, nil
}

// ParseToken checks a token that an operator chose.
func ParseToken(text string) (string, error) {
	if len(text) < service.MinBootstrapToken {
		return "", fmt.Errorf("must be %d characters or more", service.MinBootstrapToken)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return "", errors.New("must be printable ASCII without spaces")
	}
	return text, nil
}

func rateFrom(least float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		rate, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(rate) || rate < least || rate > 1e6 {
			return 0, fmt.Errorf("must be a number a second, from %g to 1000000, not %q", least, text)
		}
		return rate, nil
	}
}

var orgPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func parseOrg(text string) (string, error) {
	if !orgPattern.MatchString(text) {
		return "", fmt.Errorf("must be up to 63 letters, digits, dots, dashes and underscores, not %q", text)
	}
	return text, nil
}

func parseWorkers(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > 10_000 {
		return 0, fmt.Errorf("must be an integer from 1 to 10000, not %q", text)
	}
	return n, nil
}

func durationBetween(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < least || d > most {
			return 0, fmt.Errorf("must be a duration from %s to %gs, not %q", least, most.Seconds(), text)
		}
		return d, nil
	}
}

func parseDriftInterval(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || (d != 0 && d < time.Second) {
		return 0, fmt.Errorf("must be a duration of 1s or more, such as 15m, or 0 for no checks, not %q", text)
	}
	return d, nil
}

func parseLevel(text string) (level slog.Level, err error) {
	if strings.EqualFold(text, "warning") {
		return slog.LevelWarn, nil
	}
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, fmt.Errorf("must be debug, info, warn or error, not %q", text)
	}
	return level, nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if value := T(strings.ToLower(text)); slices.Contains(choices, value) {
			return value, nil
		}
		return "", fmt.Errorf("must be one of %v, not %q", choices, text)
	}
}
