package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rackd/rackd/internal/sandbox"
)

func sandboxCommand() *cobra.Command {
	options := sandbox.Options{Timing: sandbox.DevTiming}
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run the stand-in cloud alone, with the clusters of dev mode",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cloud, err := startSandbox(options)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "The sandbox is running, with these clusters in %s:\n", sandbox.DefaultRegion)
			for _, cluster := range cloud.Clusters() {
				fmt.Fprintf(out, "  %s\n", cluster.Name())
			}
			fmt.Fprintf(out, "Point rackd serve at it with:\n  export AWS_ENDPOINT_URL=%s AWS_ACCESS_KEY_ID=sandbox "+
				"AWS_SECRET_ACCESS_KEY=sandbox AWS_EC2_METADATA_DISABLED=true\n", cloud.URL())
			<-cmd.Context().Done()
			return cloud.Close()
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "127.0.0.1:4566", "loopback address to listen on")
	cmd.Flags().StringVar(&options.StateFile, "state-file", "", "file that keeps the clusters across restarts")
	return cmd
}

func startSandbox(options sandbox.Options) (*sandbox.Sandbox, error) {
	cloud, err := sandbox.Start(options)
	if err != nil {
		return nil, err
	}
	if err := cloud.AddDevClusters(); err != nil {
		return nil, errors.Join(err, cloud.Close())
	}
	return cloud, nil
}
