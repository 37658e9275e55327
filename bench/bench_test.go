package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
)

func benchStandIn(t *testing.T, fault string, args ...string) (string, error) {
	t.Helper()
	t.Setenv(faultVariable, fault)
	t.Setenv("BELAY_DATABASE_URL", "must not be inherited")
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	dir := t.TempDir()
	o, err := parseOptions(append([]string{"-binary", os.Args[0], "-dir", dir, "-events", "100", "-runs", "1"}, args...))
	if err != nil {
		t.Fatal(err)
	}
	if fault == "lose" {
		o.patience = 3 * time.Second
	}
	var out strings.Builder
	err = bench(t.Context(), o, &out)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return out.String(), err
}

func TestEveryScenarioOfOneNodeRunsAndCountsRepeats(t *testing.T) {
	out, err := benchStandIn(t, "repeat", "-apps", "70", "-scenario", "ingress,latency,send")
	if err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]int{
		`(?m)^relay median .* - +0$`:  3,
		`(?m)^belay median .* 70 +1$`: 3,
		`(?m)^belay median .*\d%`:     2,
	} {
		if got := len(regexp.MustCompile(pattern).FindAllString(out, -1)); got != want {
			t.Errorf("%d rows match %s, want %d:%s", got, pattern, want, out)
		}
	}
}

func TestAFaultyGatewayFailsTheRun(t *testing.T) {
	for fault, want := range map[string]string{
		"lose":   "1 of 100 acknowledged events never arrived",
		"alter":  "1 deliveries differ",
		"refuse": "event 7 was not acknowledged: the answer was 503",
		"start":  "the stand-in cannot start",
	} {
		t.Run(fault, func(t *testing.T) {
			out, err := benchStandIn(t, fault, "-scenario", "ingress")
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(out, "belay") {
				t.Errorf("got %v, want %q and no figures:%s", err, want, out)
			}
		})
	}
}

func TestEventsAreRandomJSONOfTheExactSize(t *testing.T) {
	for size := minEventSize; size < 2000; size++ {
		event := appendEvent(nil, size*1000, size)
		if seq, ok := eventSeq(event); len(event) != size || !json.Valid(event) || !ok || seq != size*1000 {
			t.Fatalf("size %d: %s", size, event)
		}
		if bytes.Equal(event, appendEvent(nil, size*1000, size)) {
			t.Fatalf("size %d: two events are equal", size)
		}
	}
}

func TestRequestsAreSignedAsGitHubDoesAndTheRelayChecksThem(t *testing.T) {
	encode, ids := sourceDoor.encoder(options{}, "gateway"), map[string]bool{}
	for _, tampered := range []bool{false, false, true} {
		raw := encode(nil, appendEvent(nil, 1, 1<<10))
		if tampered {
			raw[len(raw)-3] ^= 1
		}
		parse := func() *http.Request {
			r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(raw)))
			if err != nil {
				t.Fatal(err)
			}
			return r
		}
		_, err := github.ValidatePayload(parse(), []byte(sourceSecret))
		event, ok := verify(parse())
		if (err != nil) != tampered || ok == tampered || ids[event.id] {
			t.Errorf("tampered %t: go-github says %v, the relay %t, for id %q", tampered, err, ok, event.id)
		}
		ids[event.id] = true
	}
}

func TestRateAndPercentilesComeFromTheLedger(t *testing.T) {
	l := newLedger(100)
	l.arrived.Store(100)
	for i := range l.entries {
		left := time.Second + time.Duration(i%2)*400*time.Millisecond
		l.entries[i].left.Store(int64(left))
		l.entries[i].arrived.Store(int64(left + time.Duration(i+1)*time.Millisecond))
	}
	if got, err := l.result(); err != nil || got != (result{rate: 200, p50: 50, p99: 99}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTheMedianIsTakenByColumn(t *testing.T) {
	got := median([]result{{rate: 9, share: 20}, {rate: 1, share: 90}, {rate: 2, share: 10}})
	if got != (result{rate: 2, share: 20}) {
		t.Errorf("got %+v", got)
	}
}

func TestUsageIsReadWhereThereIsAProcFileSystem(t *testing.T) {
	cpu, peak := cpuSeconds(os.Getpid()), peakMiB(os.Getpid())
	if known := cpu >= 0 && peak > 1; known != (runtime.GOOS == "linux") {
		t.Errorf("%f s of CPU, %f MiB", cpu, peak)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-scenario egress": "choose from ingress,",
		"-size 10":         "-size",
		"-database mysql":  "-database",
		"-runs 0":          "-runs",
		"ingress":          "-scenario",
	} {
		if err := dispatch(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}
