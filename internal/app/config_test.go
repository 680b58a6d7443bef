package app

import (
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rackd/rackd/internal/jobs/steps"
)

const someDatabase = "postgres://rackd@127.0.0.1/rackd"

func load(settings map[string]string) (Config, error) {
	env := map[string]string{"DATABASE_URL": someDatabase}
	maps.Copy(env, settings)
	c := DefaultConfig()
	err := c.Load(func(name string) string { return env[name] })
	return c, err
}

func TestLoadReadsEverySetting(t *testing.T) {
	t.Parallel()
	c, err := load(map[string]string{
		"RACKD_LISTEN": ":9000", "RACKD_METRICS_LISTEN": "[::1]:9001", "RACKD_BOOTSTRAP_TOKEN": "0123456789abcdef\r\n",
		"RACKD_RATE_LIMIT": "0", "RACKD_AWS_CALLS_PER_SECOND": "2.5", "RACKD_CONVOX_ORG": "acme", "RACKD_WORKERS": " 7 ",
		"RACKD_POLL_INTERVAL": "2s", "RACKD_LEASE_TERM": "1.5s", "RACKD_DRIFT_INTERVAL": "0", "RACKD_LOG_LEVEL": "WARNING", "RACKD_LOG_FORMAT": "Text",
	})
	require.NoError(t, err)
	require.Equal(t, Config{
		Role: RoleAll, DatabaseURL: someDatabase, Listen: ":9000", MetricsListen: "[::1]:9001", BootstrapToken: "0123456789abcdef",
		AWSCallRate: 2.5, ConvoxOrg: "acme", Workers: 7, Poll: 2 * time.Second, LeaseTerm: 1500 * time.Millisecond, Waits: steps.DefaultWaits,
		LogLevel: slog.LevelWarn, LogFormat: "text",
	}, c)
}

func TestLoadNamesABadSettingAndNoSecret(t *testing.T) {
	t.Parallel()
	for name, values := range map[string][]string{
		"DATABASE_URL":               {"", " ", "postgres://rackd:hunter2@host:port/db", "postgres://rackd:hunter2%zz@host/db", "hunter2"},
		"RACKD_LISTEN":               {"8080", "localhost", "http://localhost:8080", ":99999"},
		"RACKD_METRICS_LISTEN":       {"yes"},
		"RACKD_BOOTSTRAP_TOKEN":      {"hunter2", "hunter2 hunter2 hunter2", "hunter2-hunter2-é"},
		"RACKD_RATE_LIMIT":           {"-1", "NaN", "Inf", "10/s"},
		"RACKD_AWS_CALLS_PER_SECOND": {"0"},
		"RACKD_CONVOX_ORG":           {"a/b"},
		"RACKD_WORKERS":              {"0", "1.5", "10001"},
		"RACKD_POLL_INTERVAL":        {"1", "0", "1m"},
		"RACKD_LEASE_TERM":           {"5", "0", "499ms", "61s"},
		"RACKD_DRIFT_INTERVAL":       {"15", "-1m", "1ms"},
		"RACKD_LOG_LEVEL":            {"loud"},
		"RACKD_LOG_FORMAT":           {"xml"},
		"RACKD_TLS_CERT_FILE":        {"cert.pem"},
		"RACKD_TLS_KEY_FILE":         {"key.pem"},
	} {
		for _, value := range values {
			_, err := load(map[string]string{name: value})
			require.ErrorContains(t, err, name, "value %q", value)
			require.NotContains(t, err.Error(), "hunter2")
			require.NotContains(t, err.Error(), "\n", "one setting is one problem")
		}
	}
}

func TestLoadReportsEveryProblemAtOnce(t *testing.T) {
	t.Parallel()
	_, err := load(map[string]string{
		"DATABASE_URL": "", "RACKD_WORKERS": "many",
		"RACKD_TLS_CERT_FILE": "cert.pem", "RACKD_TLS_KEY_FILE": "-----BEGIN PRIVATE KEY-----hunter2",
	})
	require.Error(t, err)
	require.Len(t, strings.Split(err.Error(), "\n"), 3)
	require.NotContains(t, err.Error(), "hunter2")
}
