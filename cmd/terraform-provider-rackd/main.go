// Command terraform-provider-rackd is rackd's provider for Terraform and OpenTofu, which start it themselves.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/rackd/rackd/internal/terraform"
)

// version is set by the linker.
var version string

func main() {
	newProvider := func() provider.Provider { return terraform.New(version) }
	if err := providerserver.Serve(context.Background(), newProvider, providerserver.ServeOpts{Address: terraform.Source}); err != nil {
		fmt.Fprintln(os.Stderr, "terraform-provider-rackd:", err)
		os.Exit(1)
	}
}
