package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

func dockerAnswers(ctx context.Context) (ok bool) {
	defer func() {
		// Testcontainers reports some ways of finding no engine by panicking.
		if recover() != nil {
			ok = false
		}
	}()
	provider, err := testcontainers.ProviderDocker.GetProvider()
	if err != nil {
		return false
	}
	defer provider.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return provider.Health(ctx) == nil
}

// startContainer runs Postgres in a container, which Testcontainers' reaper removes after the tests.
func startContainer(ctx context.Context) (string, error) {
	password := rand.Text()
	container, err := testcontainers.Run(ctx, "postgres:17-alpine",
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithExposedPorts("5432/tcp"),
		testcontainers.WithCmd("postgres", "-c", "fsync=off", "-c", "max_connections=400"),
		testcontainers.WithWaitStrategy(
			// The image starts the server twice: once to initialise it, then for good.
			wait.ForLog("database system is ready to accept connections").WithOccurrence(2),
			wait.ForListeningPort("5432/tcp"),
		),
	)
	if err != nil {
		return "", fmt.Errorf("starting a Postgres container: %w", err)
	}
	address, err := container.PortEndpoint(ctx, "5432/tcp", "")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", password, address), nil
}
