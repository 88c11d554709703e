package jsonl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rangestore/rangestore/store/pipeline"
)

// sweepPage bounds the names held at once, however many files were published.
const sweepPage = 1024

// directory is one output's share of a directory, which others may use too:
//
//	.TAG.pipeline               says that this is where the output began
//	.TAG-VERSION.record         says how far each input has been published
//	.TAG-VERSION-NUMBER.staged  not published, and perhaps never to be
//	VERSION-NUMBER-TAG.jsonl    published
//
// No two copies of a pipeline share a replica version, so none touches a file that
// another is writing, and names sort in the order of publication.
type directory struct{ path, tag string }

type fileID struct {
	ReplicaVersion uint64 `json:"replica_version"`
	Number         uint64 `json:"number"`
}

// tagOf stands for an output in file names, where users' text has no place.
func tagOf(env pipeline.Env) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", env.Pipeline, env.ID, env.Name))
	return fmt.Sprintf("%x", sum[:8])
}

func (d directory) marker() string { return filepath.Join(d.path, "."+d.tag+".pipeline") }

func (d directory) staged(id fileID) string {
	return filepath.Join(d.path, fmt.Sprintf(".%s-%020d-%012d.staged", d.tag, id.ReplicaVersion, id.Number))
}

func (d directory) published(id fileID) string {
	return filepath.Join(d.path, fmt.Sprintf("%020d-%012d-%s.jsonl", id.ReplicaVersion, id.Number, d.tag))
}

func (d directory) create() error {
	err := os.MkdirAll(d.path, 0o777)
	if err == nil {
		err = os.WriteFile(d.marker(), nil, 0o666)
	}
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
		return pipeline.Permanent(err)
	}
	if err != nil {
		return err
	}
	return errors.Join(syncDir(d.path), syncDir(filepath.Join(d.path, "..")))
}

// recognize refuses a directory other than the one that create was called on.
func (d directory) recognize() error {
	_, err := os.Stat(d.marker())
	if errors.Is(err, fs.ErrNotExist) {
		return pipeline.Permanent(fmt.Errorf("%s is not the directory that the pipeline has been writing to, for it lacks %s; "+
			"give that directory, or remove the pipeline to start anew", d.path, filepath.Base(d.marker())))
	}
	return err
}

func (d directory) stage(id fileID) (*os.File, error) {
	return os.OpenFile(d.staged(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// publish renames staged files. One that is absent was published before, and its
// reader may have taken it since.
func (d directory) publish(ids []fileID) error {
	for _, id := range ids {
		if err := unlessAbsent(os.Rename(d.staged(id), d.published(id))); err != nil {
			return err
		}
	}
	return syncDir(d.path)
}

// sweep deletes what was staged or recorded before replicaVersion. Later versions' files must
// stay, because the caller may itself have been deposed by now.
func (d directory) sweep(replicaVersion uint64) error {
	return d.eachBefore(replicaVersion, func(path string) error { return unlessAbsent(os.Remove(path)) })
}

// eachBefore visits the hidden files of earlier replica versions.
func (d directory) eachBefore(replicaVersion uint64, visit func(path string) error) (err error) {
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	first := filepath.Base(d.staged(fileID{ReplicaVersion: replicaVersion}))
	for {
		names, err := dir.Readdirnames(sweepPage)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, name := range names {
			if strings.HasPrefix(name, "."+d.tag+"-") && name < first {
				err = errors.Join(err, visit(filepath.Join(d.path, name)))
			}
		}
		if err != nil {
			return err
		}
	}
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
