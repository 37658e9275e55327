// Command smokescreen runs Stripe's filtering proxy for the egress tests, in a
// module of its own so that its dependencies stay out of Belay's.
//
// It listens on a free loopback port, prints the address, and exits when its
// standard input closes. The arguments are the private addresses to let
// through. Metrics stay off, as they are by default.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/stripe/smokescreen/pkg/smokescreen"
)

func main() {
	config := smokescreen.NewConfig()
	if err := config.SetAllowAddresses(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	config.Listener = listener
	fmt.Println(listener.Addr())
	go smokescreen.StartWithConfig(config, nil)
	_, _ = io.Copy(io.Discard, os.Stdin)
}
