package datadir

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestADraftDoesNotReplaceAFileThatAppearedMeanwhile(t *testing.T) {
	dir := Dir(t.TempDir())
	draft, err := NewDraft(dir.Path("file"))
	must(t, err)
	must(t, dir.SaveSecret("file", "first"))
	if err := draft.Create(); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create gave %v", err)
	}
	draft.Discard()
	entries, err := os.ReadDir(string(dir))
	must(t, err)
	if text, _ := dir.Secret("file"); text != "first" || len(entries) != 1 {
		t.Errorf("the file has %q, and the directory %v", text, entries)
	}
}
