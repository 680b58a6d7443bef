package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rackd/rackd/internal/api/exchange"
)

const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	// writeTimeout allows for a request that reads a slow cluster. Streams and waits move their own deadline.
	writeTimeout = 90 * time.Second
	// idleTimeout outlasts the minute after which load balancers drop a connection, so they never reuse a closed one.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// drainTimeout is for requests in flight at shutdown. With the closing of the store, it fits shutdownLimit.
	drainTimeout = 20 * time.Second
)

type listener struct {
	net.Listener
	certificate *tls.Certificate // nil: plain HTTP
}

type listeners struct {
	main    *listener
	metrics *listener // may be nil
}

func listen(config Config) (listeners, error) {
	main, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return listeners{}, fmt.Errorf("RACKD_LISTEN: %w", err)
	}
	all := listeners{main: &listener{main, config.Certificate}}
	if config.MetricsListen != "" {
		metrics, err := net.Listen("tcp", config.MetricsListen)
		if err != nil {
			all.close()
			return listeners{}, fmt.Errorf("RACKD_METRICS_LISTEN: %w", err)
		}
		all.metrics = &listener{Listener: metrics}
	}
	return all, nil
}

func (l listeners) close() {
	l.main.Close()
	if l.metrics != nil {
		l.metrics.Close()
	}
}

func (l *listener) url() string {
	if l.certificate != nil {
		return "https://" + l.Addr().String()
	}
	return "http://" + l.Addr().String()
}

// serve answers requests until ctx ends, and then lets those in flight finish.
func (l *listener) serve(ctx context.Context, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	defer server.Close()
	limited := exchange.LimitConnections(server, l.Listener)
	failed := make(chan error, 1)
	go func() {
		if l.certificate == nil {
			failed <- server.Serve(limited)
			return
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*l.certificate}, MinVersion: tls.VersionTLS12}
		failed <- server.ServeTLS(limited, "", "")
	}()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", l.url(), err)
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(drain); err != nil {
		log.Warn("cutting off the requests that outlasted the shutdown", "error", err)
	}
	return nil
}
