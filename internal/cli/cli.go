// Package cli holds the commands of the belay binary. It reaches a gateway only
// through the root package or the API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2 // the arguments or the configuration are unusable
	exitMissing = 3 // the work was done, and events are still missing
)

// A failure is an error in the work itself, as opposed to what was asked for.
type failure struct{ error }

// Main runs the command line and returns the exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := &cobra.Command{
		Use:           "belay",
		Short:         "Belay receives, stores and delivers webhooks",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	addGroup(root, "Run a gateway:", serveCommand(), demoCommand())
	addGroup(root, "Develop a receiver, with no server:", receiverCommands()...)
	addGroup(root, "Work with a running gateway:", reconcileCommand())
	addGroup(root, "Look after an installation:", upkeepCommands()...)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "belay:", err)
	if _, ok := errors.AsType[failure](err); ok {
		return exitFailure
	}
	if errors.Is(err, errStillMissing) {
		return exitMissing
	}
	return exitUsage
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
