package postgres

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
)

// unprivileged picks the account to run as. Postgres refuses to run as root; anyone else runs it as themselves (nil).
func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	// Always the same account, so that installing a Postgres package later does not orphan the data.
	u, err := user.Lookup("nobody")
	if err != nil {
		return nil, errors.New("cannot run Postgres as root, and there is no account 'nobody' to run it as: run as another user")
	}
	// Signed, because on macOS these ids are -2.
	uid, uidErr := strconv.ParseInt(u.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(u.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// handOver gives an entry of the directory to the account.
func (s *Server) handOver(name string) error {
	if s.account == nil {
		return nil
	}
	return os.Lchown(s.path(name), int(s.account.Uid), int(s.account.Gid))
}

// viaDescriptor reports whether children reach the directory through an inherited descriptor,
// which works even when a parent such as /root is closed to their account.
func (s *Server) viaDescriptor() bool { return s.account != nil && runtime.GOOS == "linux" }

// childPath is an entry of the directory as a child process must spell it.
func (s *Server) childPath(name string) string {
	if s.viaDescriptor() {
		return "/proc/self/fd/3/" + name
	}
	return s.path(name)
}

// command prepares a Postgres program. It sees none of our environment, which may hold secrets and PG settings.
func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC0", "PATH=/usr/bin:/bin"}
	// A group of its own keeps Ctrl-C away from it: we need the database to shut down gracefully.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account, Setpgid: true}
	if s.viaDescriptor() {
		cmd.ExtraFiles = []*os.File{s.shared}
	}
	return cmd
}
