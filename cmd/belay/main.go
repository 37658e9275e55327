// Command belay is a self-hosted webhook gateway.
package main

import (
	"os"

	"github.com/belay/belay/internal/cli"
)

func main() { os.Exit(cli.Main()) }
