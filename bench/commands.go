package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
)

// commands are those that answer at once.
func commands(ctx context.Context, s *survey) ([]probe, error) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := verify(r); !ok {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	s.atClose(receiver.Close)
	event, signature := signedEvent()
	if err := os.WriteFile(filepath.Join(s.dir, "event.json"), event, 0o600); err != nil {
		return nil, err
	}
	const github, large = " --provider github --secret-env SECRET ", " --app " + largeApp
	lines := []string{
		"version",
		"completion bash",
		"config check",
		"sign" + github + "event.json",
		"verify" + github + "--body event.json -H X-Hub-Signature-256:" + signature,
		"trigger" + github + "push " + receiver.URL,
		"check" + github + receiver.URL,
		"send idle " + sentType + " --body event.json",
		"messages show " + eventID(0),
		"messages show " + eventID(0) + " --body",
		"messages list",
		"messages list --source " + historySource,
		"messages list --until " + s.moments()[0],
		"messages list --state failed",
		"messages list --state canceled" + large,
		"messages list --type " + rare,
		"messages list --type " + absent + large,
		"replay --dry-run --since " + s.moments()[2] + large,
		"token list",
	}
	env := append(s.clientEnv(), "SECRET="+sourceSecret)
	var probes []probe
	for _, line := range lines {
		probes = append(probes, s.command(ctx, line, env...))
	}
	var token struct {
		ID string `json:"id"`
	}
	return append(probes, probe{name: "belay token create", once: true, do: func() error {
		output, err := s.execute(ctx, "token create bench --scope read --json", env)
		if err != nil {
			return err
		}
		return json.Unmarshal(output, &token)
	}}, probe{name: "belay token revoke", once: true, do: func() error {
		_, err := s.execute(ctx, "token revoke "+token.ID, env)
		return err
	}}), nil
}

func signedEvent() (event []byte, signature string) {
	event, mac := appendEvent(nil, 0, 1<<10), hmac.New(sha256.New, []byte(sourceSecret))
	mac.Write(event)
	return event, fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

// starts times serve and demo until they are ready, and resume on a server that has a pause to end.
func starts(ctx context.Context, s *survey) ([]probe, error) {
	stopDemo := func() error { return nil }
	s.atClose(func() { _ = stopDemo() })
	return []probe{
		{name: "belay demo", prepare: func() error { return stopDemo() }, do: func() error {
			demo, err := s.lab.startCommand(ctx, "demo --port 0", nil, []string{"TMPDIR=" + s.lab.dir})
			if err == nil {
				stopDemo = demo.stop
			}
			return err
		}},
		{name: "belay serve", prepare: func() error { return errors.Join(stopDemo(), s.stop()) }, do: func() error { return s.restart(ctx, allowLoopback) }},
		{name: "belay resume", prepare: func() error {
			if err := s.stop(); err != nil {
				return err
			} else if _, err := s.execute(ctx, "restore --as-of 1m", s.storage.env()); err != nil {
				return err
			}
			return s.restart(ctx, allowLoopback)
		}, do: func() error {
			output, err := s.execute(ctx, "resume", s.clientEnv())
			if err == nil && !bytes.HasPrefix(output, []byte("Delivery resumed")) {
				err = fmt.Errorf("it said %q", output)
			}
			return err
		}},
	}, nil
}

// upkeep backs the history up, and works on what is restored from that.
func upkeep(ctx context.Context, s *survey) ([]probe, error) {
	db, err := s.lab.newDatabase(ctx, &s.cleanup)
	s.atClose(func() {
		_ = errors.Join(os.RemoveAll(filepath.Join(s.dir, "restored")), os.Remove(filepath.Join(s.dir, "backup.db")))
	})
	if err := errors.Join(err, os.WriteFile(filepath.Join(s.dir, "new.key"), []byte(strings.Replace(masterKey, "dGhl", "bmV3", 1)), 0o600)); err != nil {
		return nil, err
	}
	const restored, key = "BELAY_DATA_DIR=restored", "BELAY_MASTER_KEY=" + masterKey
	probes := []probe{
		s.command(ctx, "backup backup.db", s.storage.env()...),
		s.command(ctx, "restore backup.db", restored, key),
		s.command(ctx, "copy", restored, key, "BELAY_DATABASE_URL="+db.url),
		s.command(ctx, "rotate-key --new-key-file new.key", key, "BELAY_DATABASE_URL="+db.url),
	}
	for i := range probes {
		probes[i].once = true
	}
	return probes, nil
}

func (s *survey) command(ctx context.Context, line string, env ...string) probe {
	return probe{name: "belay " + line, do: func() error {
		_, err := s.execute(ctx, line, env)
		return err
	}}
}

// execute runs a command in the directory of the server's configuration.
func (s *survey) execute(ctx context.Context, line string, env []string) ([]byte, error) {
	var problems strings.Builder
	cmd := exec.CommandContext(ctx, s.lab.binary, strings.Fields(line)...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, environment(env), &problems
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &problems)
	}
	return output, err
}
