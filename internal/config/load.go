package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/signature"
)

const (
	defaultFile = "belay.yaml"
	// maxReported keeps the report of a file that is all wrong readable.
	maxReported = 20
)

// Load reads the file, then the environment, then the flags, each overriding
// the one before. Its error has one line for each mistake, which begins with
// "file:line: " or with the name of the variable or flag.
func Load(flags Flags, lookupEnv func(string) (string, bool)) (*Config, error) {
	l := &loader{config: Default(), lookupEnv: lookupEnv, pemFiles: map[string]string{}}
	l.read(flags, l.sources)
	if _, set := lookupEnv(masterKeyVariable); !set && l.config.DatabaseURL != "" {
		l.failAt(masterKeyVariable, errors.New("is required with database_url, so that every node can read the stored secrets; "+makeMasterKey))
	}
	if len(l.mistakes) == 0 {
		l.checkTogether()
	}
	return l.result()
}

// checkTogether finds settings that are each sound, and do not fit each other.
func (l *loader) checkTogether() {
	c := &l.config
	l.checkTLS()
	if c.Outbox.Table != nil && c.Outbox.DatabaseURL == "" {
		l.failAt("outbox.table", errors.New("names a table in no database; set outbox.database_url too, even if it is the same as database_url"))
	}
	if c.Tracing.Headers != nil && c.Tracing.Endpoint == "" {
		l.failAt("tracing.headers", errors.New("are sent nowhere; set tracing.endpoint too, or remove them"))
	}
	if _, port, _ := net.SplitHostPort(c.Listen); c.AdminListen == c.Listen && port != "0" {
		l.failAt("admin_listen", errors.New("is the same as listen; give another port, or remove it to serve everything on one"))
	}
	if c.PayloadRetention > c.Retention {
		l.failAt("payload_retention", errors.New("is longer than retention, and a payload goes with its message; shorten it, or lengthen retention"))
	}
	if c.MinFreeDisk > 0 && c.DatabaseURL != "" {
		l.failAt("min_free_disk", errors.New("has no effect with database_url, since PostgreSQL's disk cannot be seen from here; remove it"))
	}
	switch {
	case c.Mail.URL != "" && c.Mail.From == "":
		l.failAt("smtp.from", errors.New("is required with smtp.url; give the address that notices come from"))
	case c.Mail.URL == "" && (c.Mail.From != "" || len(c.OperatorEmails) > 0):
		l.failAt("smtp.url", errors.New("is required with smtp.from or operator_emails; give the mail server, like smtp://user:password@host:587"))
	}
}

// LoadSettings is Load for a command that serves nothing. It passes over the
// sources, and so needs none of their secrets, and requires no master key.
func LoadSettings(flags Flags, lookupEnv func(string) (string, bool)) (*Config, error) {
	l := &loader{config: Default(), lookupEnv: lookupEnv}
	l.read(flags, func(node) {})
	return l.result()
}

func (l *loader) read(flags Flags, sources func(node)) {
	if l.config.File = l.findFile(flags); l.config.File != "" {
		l.readFile(sources)
	}
	l.readEnvironment()
	l.readFlags(flags)
}

func (l *loader) result() (*Config, error) {
	if len(l.mistakes) > 0 {
		return nil, l.report()
	}
	return &l.config, nil
}

// A loader fills a Config, and goes on after a mistake to find the others.
type loader struct {
	config    Config
	lookupEnv func(string) (string, bool)
	mistakes  []mistake
	expanded  int               // bytes that variables have added
	pemFiles  map[string]string // by path
}

type mistake struct {
	line int // 0 outside the file
	err  error
}

// fail records a mistake at a value of the file.
func (l *loader) fail(n node, err error) {
	if n.key != "" {
		err = fmt.Errorf("%s: %w", n.key, err)
	}
	l.mistakes = append(l.mistakes, mistake{n.line, fmt.Errorf("%s:%d: %w", l.config.File, n.line, err)})
}

func (l *loader) failf(n node, format string, args ...any) {
	l.fail(n, fmt.Errorf(format, args...))
}

// check records err, if there is one, and reports whether all was well.
func (l *loader) check(n node, err error) bool {
	if err != nil {
		l.fail(n, err)
	}
	return err == nil
}

// failAt records err, if there is one, at a flag, a variable or a whole file.
func (l *loader) failAt(place string, err error) {
	if err != nil {
		l.mistakes = append(l.mistakes, mistake{0, fmt.Errorf("%s: %w", place, err)})
	}
}

func (l *loader) report() error {
	slices.SortStableFunc(l.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	seen := map[string]bool{} // a mistake under an anchor is met once for each alias
	for _, m := range l.mistakes {
		if text := m.err.Error(); !seen[text] {
			seen[text] = true
			errs = append(errs, m.err)
		}
	}
	if more := len(errs) - maxReported; more > 0 {
		errs = append(errs[:maxReported], fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}

func (l *loader) findFile(flags Flags) string {
	fromEnv, _ := l.lookupEnv("BELAY_CONFIG")
	if path := cmp.Or(flags.Config, fromEnv); path != "" {
		return path
	}
	// A broken link or a file that cannot be examined is not an absent file.
	if _, err := os.Lstat(defaultFile); !errors.Is(err, fs.ErrNotExist) {
		return defaultFile
	}
	if _, err := os.Lstat("belay.yml"); err == nil {
		l.failAt("belay.yml", errors.New("is not read by default; rename it to belay.yaml, or pass --config belay.yml"))
	}
	return ""
}

func (l *loader) readFile(sources func(node)) {
	data, err := readBounded(l.config.File, maxFileBytes)
	if err != nil {
		l.failAt(l.config.File, err)
		return
	}
	if root, ok := l.parse(data); ok {
		// As in Compose files, x- keys are a place to define anchors.
		root.entries = slices.DeleteFunc(root.entries, func(e entry) bool { return strings.HasPrefix(e.name, "x-") })
		fields := l.settingFields("")
		fields["sources"] = sources
		l.fields(root, fields)
	}
}

func (l *loader) readEnvironment() {
	for _, s := range settings {
		// An empty secret is likelier a failed lookup than a wish for a new one.
		if text, set := l.lookupEnv(s.variable()); text != "" || set && s.envOnly {
			l.failAt(s.variable(), s.setText(&l.config, text))
		}
	}
}

func (l *loader) readFlags(flags Flags) {
	for _, s := range settings {
		if s.flag != nil && s.flag(flags) != "" {
			l.failAt("--"+strings.ReplaceAll(s.key, "_", "-"), s.setText(&l.config, s.flag(flags)))
		}
	}
	if flags.Provider != "" || flags.SecretEnv != "" || flags.Forward != "" {
		l.flagSource(flags)
	}
}

// flagSource adds the source of --provider, --secret-env and --forward.
func (l *loader) flagSource(flags Flags) {
	var destinations []model.Endpoint
	switch {
	case flags.Forward == "":
		l.failAt("--forward", errors.New("is missing; give your app's URL, such as http://localhost:3000/hooks, or none to store events and deliver them nowhere"))
	case !strings.EqualFold(flags.Forward, "none"):
		l.failAt("--forward", l.checkDestinationURL(flags.Forward))
		e := newDestination("default")
		e.URL = flags.Forward
		destinations = append(destinations, e)
	}

	scheme, err := lookupProvider(flags.Provider)
	if err != nil {
		l.failAt("--provider", err)
		return
	}
	if scheme.Validate() != nil {
		l.failAt("--provider", fmt.Errorf("%s needs a scheme, which flags cannot give; declare the source in belay.yaml", scheme.Name))
		return
	}
	if slices.ContainsFunc(l.config.Sources, func(d model.Declaration) bool { return d.Source.Name == scheme.Name }) {
		l.failAt("--provider", fmt.Errorf("%s already declares a source named %s; drop the flags, or rename that source", l.config.File, scheme.Name))
	}
	secrets, err := l.flagSecrets(scheme, flags.SecretEnv)
	l.failAt("--secret-env", err)
	l.config.Sources = append(l.config.Sources, model.Declaration{
		Source:       model.Source{Name: scheme.Name, Scheme: scheme, Secrets: model.NewSecrets(secrets...), Origin: model.Declared},
		Destinations: destinations,
	})
}

func (l *loader) flagSecrets(scheme signature.Scheme, variable string) ([]string, error) {
	if variable == "" {
		if scheme.Algorithm == unverified {
			return nil, nil
		}
		return nil, errors.New("is missing; give the name of the environment variable that holds the provider's secret")
	}
	secret, _ := l.lookupEnv(variable)
	if secret == "" {
		return nil, fmt.Errorf("%s is unset or empty; export it, and give its name here, with no $ and not its value", describeVariable(variable))
	}
	if err := checkSecret(secret); err != nil {
		return nil, err
	}
	_, err := signature.New(scheme, secret)
	return []string{secret}, err
}
