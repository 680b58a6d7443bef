package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// oldestMajor is the oldest Postgres that the launcher uses.
const oldestMajor = 14

// ErrNotInstalled means that no usable Postgres was found. The error that wraps it names the command to run.
var ErrNotInstalled = errors.New("PostgreSQL is not installed")

// usualPlaces are where packages put the server, which is seldom on PATH. Keep scripts/tools.sh in step.
var usualPlaces = []string{
	"/opt/rackd/postgres/bin",
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// findBinaries returns the first directory whose server the account can run. If want is not empty,
// the server must be of that major version.
func (s *Server) findBinaries(ctx context.Context, want string) (string, error) {
	want = strings.TrimSpace(want)
	var passedOver strings.Builder
	for _, dir := range candidates() {
		if _, err := os.Stat(filepath.Join(dir, "initdb")); err != nil {
			continue
		}
		major, err := s.majorVersion(ctx, dir)
		switch {
		case ctx.Err() != nil:
			return "", ctx.Err()
		case err != nil:
			fmt.Fprintf(&passedOver, "\n  passed over %s: %v", dir, err)
		case major < oldestMajor, want != "" && want != strconv.Itoa(major):
			fmt.Fprintf(&passedOver, "\n  passed over %s: it is version %d", dir, major)
		default:
			return dir, nil
		}
	}
	if want != "" {
		return "", fmt.Errorf("%w in version %s, which wrote %s: install that version, or remove the directory to start afresh%s",
			ErrNotInstalled, want, s.opts.Dir, &passedOver)
	}
	return "", fmt.Errorf("%w (version %d or later); run: %s%s", ErrNotInstalled, oldestMajor, installCommand(), &passedOver)
}

func (s *Server) majorVersion(ctx context.Context, dir string) (int, error) {
	out, err := s.command(ctx, filepath.Join(dir, "postgres"), "--version").Output()
	if err != nil {
		return 0, err
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return 0, fmt.Errorf("unexpected version %q", out)
	}
	return strconv.Atoi(string(match[1]))
}

// candidates lists directories in order of preference: PATH, the checkout's .tools, then packages, newest first.
func candidates() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	if root, ok := checkout(); ok {
		dirs = append(dirs, filepath.Join(root, ".tools", "postgres", "bin"))
	}
	for _, pattern := range usualPlaces {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		slices.Reverse(matches)
		dirs = append(dirs, matches...)
	}
	return dirs
}

// checkout finds the Go module around the working directory.
func checkout() (string, bool) {
	dir, err := os.Getwd()
	if err != nil {
		return "", false
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, true
		}
	}
	return "", false
}

func installCommand() string {
	if runtime.GOOS == "darwin" {
		return "brew install postgresql@17"
	}
	if _, err := exec.LookPath("dnf"); err == nil {
		return "sudo dnf install postgresql-server"
	}
	return "sudo apt-get install postgresql"
}
