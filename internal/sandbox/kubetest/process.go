package kubetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// watchdogScript leads the servers' process group. When its standard input closes, which the
// kernel sees to however the test binary ends, it removes their directory and ends the group.
const watchdogScript = `read -r _; rm -rf "$1"; kill -KILL -$$`

// server is a running etcd and kube-apiserver.
type server struct {
	dir      string
	group    int
	lifeline io.Closer     // the watchdog's standard input
	stopped  chan struct{} // closed once the watchdog has ended
	servers  []*Process

	authorization string // the API server's mode
	memberToken   string
	etcdURL       string
	config        *rest.Config
	client        *http.Client
}

// Need fails, with the remedy, unless the programs are on PATH.
func Need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH: run `make test`, which fetches it into .tools/bin", program)
		}
	}
	return nil
}

func start(authorization string) (*server, error) {
	if err := Need("etcd", "kube-apiserver"); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		s := &server{authorization: authorization, memberToken: rand.Text(), stopped: make(chan struct{})}
		err := s.launch()
		if err == nil {
			return s, nil
		}
		if s.lifeline != nil {
			s.lifeline.Close()
		}
		// Another process may take a port between our finding it free and the server's listening.
		if attempt == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, fmt.Errorf("starting the Kubernetes API server: %w", err)
		}
	}
}

func (s *server) launch() error {
	if err := s.startWatchdog(); err != nil {
		return err
	}
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	s.etcdURL = "http://127.0.0.1:" + ports[0]
	s.config = &rest.Config{Host: "https://127.0.0.1:" + ports[2], BearerToken: rand.Text(), QPS: -1, Timeout: time.Minute}
	if err := s.writeSecrets(); err != nil {
		return err
	}
	peerURL := "http://127.0.0.1:" + ports[1]
	if err := s.serve("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL); err != nil {
		return err
	}
	if err := s.serve("kube-apiserver", "--etcd-servers="+s.etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port="+ports[2], "--cert-dir=.", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key", "--service-account-issuer="+s.config.Host,
		"--token-auth-file=tokens.csv", "--authorization-mode="+s.authorization, "--enable-priority-and-fairness=false",
		"--disable-admission-plugins=ServiceAccount", // no controller makes the accounts that it looks for
		"--watch-cache=false",                        // the cache needs a newer etcd than some platforms have
	); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(context.Background(), pollInterval, patience, false, s.ready)
}

func (s *server) startWatchdog() (err error) {
	if s.dir, err = os.MkdirTemp("", "rackd-kubetest-"); err != nil {
		return err
	}
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript, "rackd-kubetest-watchdog", s.dir)
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.lifeline, err = watchdog.StdinPipe(); err != nil {
		return err
	}
	if err := watchdog.Start(); err != nil {
		return err
	}
	s.group = watchdog.Process.Pid
	go func() {
		_ = watchdog.Wait() // it kills itself
		close(s.stopped)
	}()
	return nil
}

func (s *server) writeSecrets() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	tokens := fmt.Sprintf("%s,admin,admin,system:masters\n%s,%[3]s,%[3]s,%[3]s\n", s.config.BearerToken, s.memberToken, memberGroup)
	return errors.Join(err,
		os.WriteFile(filepath.Join(s.dir, "signing.key"), signingKey, 0o600),
		os.WriteFile(filepath.Join(s.dir, "tokens.csv"), []byte(tokens), 0o600))
}

func (s *server) serve(program string, args ...string) error {
	process, err := s.spawn(program, nil, args...)
	if err == nil {
		s.servers = append(s.servers, process)
	}
	return err
}

// spawn passes on none of this process's variables, so that a program finds no other cluster or cloud.
func (s *server) spawn(program string, env []string, args ...string) (*Process, error) {
	p := &Process{name: filepath.Base(program), done: make(chan struct{})}
	p.log = filepath.Join(s.dir, p.name+".log")
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd = exec.Command(program, args...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.dir, append([]string{"HOME=" + s.dir}, env...), log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.group}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Exited reports how it ended
		close(p.done)
	}()
	return p, nil
}

// Process is a program that ends with its server, at the latest.
type Process struct {
	name, log string
	cmd       *exec.Cmd
	done      chan struct{}
}

// Kill ends the process, and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails only if the process has ended
	<-p.done
}

// Exited is nil while the process runs, and then has the end of its output.
func (p *Process) Exited() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s exited (%s):\n%s", p.name, p.cmd.ProcessState, p.Tail(2000))
	default:
		return nil
	}
}

// Tail is the last n bytes that the program has written, in this run and in earlier ones.
func (p *Process) Tail(n int) string {
	output, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(output[max(0, len(output)-n):])
}

func (s *server) ready(context.Context) (bool, error) {
	for _, process := range s.servers {
		if err := process.Exited(); err != nil {
			return false, err
		}
	}
	// The server writes its certificate and then the key, as it starts.
	if _, err := os.Stat(filepath.Join(s.dir, "apiserver.key")); s.client == nil && err == nil {
		if s.config.CAData, err = os.ReadFile(filepath.Join(s.dir, "apiserver.crt")); err != nil {
			return false, err
		}
		if s.client, err = rest.HTTPClientFor(s.config); err != nil {
			return false, err
		}
	}
	return s.client != nil && s.status("/readyz") == http.StatusOK, nil
}

// freePorts holds each port until it has them all, so that they differ.
func freePorts(n int) (ports []string, err error) {
	for range n {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
